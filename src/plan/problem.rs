//! What the planner is given: a call, its kernels' shapes, and the memory that it may use.

use std::ops::Range;

use super::geometry::Tile;
use super::keys::reach;
use super::region::{Axes, Axis, Region};
use super::visibility::Visibility;
use crate::Layout;
use crate::position::{Scheme, T5Buckets, alibi_slopes};

const MIB: u64 = 1 << 20;

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) visibility: Visibility,
    /// The call computes `rows` rows from `first_row`, and its tensors hold only those.
    pub(crate) first_row: usize,
    pub(crate) rows: usize,
    pub(crate) tensors: Vec<(Layout, Axes)>,
    pub(crate) buckets: Option<T5Buckets>,
    pub(crate) has_shaw_values: bool,
    pub(crate) kernels: KernelShapes,
    pub(crate) limits: Limits,
}

/// The kernels that a plan has compiled. With no tile, the call is staged.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KernelShapes {
    pub(crate) wide: Option<Tile>,
    pub(crate) narrow: Option<Tile>,
    /// The rows of a matrix product's tile, if the call has products.
    pub(crate) product_rows: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) binding_bytes: u64,
    /// A binding starts at a multiple of this many bytes.
    pub(crate) alignment: u64,
    /// The most steps of one task, beside the kernel's own bound.
    pub(crate) task_steps: usize,
}

/// The bytes of each scratch buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scratch {
    /// Partial results.
    pub(crate) state: u64,
    /// Position terms by distance.
    pub(crate) terms: u64,
    /// The staged kernel's matrix.
    pub(crate) scores: u64,
}

impl KernelShapes {
    pub(crate) fn is_staged(&self) -> bool {
        self.wide.or(self.narrow).is_none()
    }

    /// The better tile for `rows` rows on each key head. Either gives right results.
    pub(super) fn tile_for(&self, rows: usize) -> Tile {
        let is_few = self.narrow.is_some_and(|tile| rows <= (2 * tile.rows()).min(Tile::FEW_ROWS));
        let tile = if is_few { self.narrow } else { self.wide.or(self.narrow) };
        tile.expect("only a staged call has no tile")
    }
}

impl Limits {
    /// The bytes that a tensor may span, wherever it starts.
    pub(crate) fn tensor_bytes(&self) -> u64 {
        self.binding_bytes.saturating_sub(self.alignment)
    }

    /// The partial results of a band: enough rows to fill a large GPU.
    pub(super) fn state_bytes(&self) -> u64 {
        self.binding_bytes.min(16 * MIB)
    }
}

impl Scratch {
    pub(crate) fn sizes(self) -> [u64; 3] {
        [self.state, self.terms, self.scores]
    }

    pub(super) fn largest(self) -> u64 {
        self.state.max(self.terms).max(self.scores)
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            state: self.state.max(other.state),
            terms: self.terms.max(other.terms),
            scores: self.scores.max(other.scores),
        }
    }
}

impl Problem {
    pub(crate) fn scheme(&self) -> &Scheme {
        &self.visibility.attention.position.0
    }

    /// One partial result: the weighted values, and a quad of softmax statistics.
    pub(super) fn record_bytes(&self) -> u64 {
        16 * (self.visibility.shape.value_size.div_ceil(4) as u64 + 1)
    }

    pub(super) fn score_row_bytes(&self) -> u64 {
        let quads = self.visibility.shape.keys.div_ceil(4).max(1) as u64;
        if self.kernels.is_staged() { 16 * quads } else { 0 }
    }

    /// How far to the left and to the right the position term still changes.
    pub(crate) fn table_reach(&self) -> (i64, i64) {
        match (self.scheme(), &self.buckets) {
            (&Scheme::Shaw { left, right } | &Scheme::Xl { left, right }, _) => {
                (reach(left, 1), reach(right, 1))
            }
            (_, Some(buckets)) => (buckets.reach().0 as i64, buckets.reach().1 as i64),
            _ => (0, 0),
        }
    }

    /// The host's part of the position scheme, for these heads.
    pub(super) fn constants(&self, heads: Range<usize>) -> Vec<u32> {
        match (self.scheme(), &self.buckets) {
            (Scheme::Alibi { slopes: Some(slopes) }, _) => {
                bytemuck::cast_slice(&slopes[heads]).to_vec()
            }
            (Scheme::Alibi { slopes: None }, _) => {
                let slopes = alibi_slopes(self.visibility.shape.heads);
                slopes.skip(heads.start).take(heads.len()).map(f32::to_bits).collect()
            }
            (_, Some(buckets)) => {
                let edges = buckets.first_distances().iter();
                edges.map(|&edge| u32::try_from(edge).unwrap_or(u32::MAX)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn least_scratch(&self, region: &Region) -> Scratch {
        let records = region.records();
        Scratch {
            state: records.saturating_mul(self.record_bytes()),
            terms: 0,
            scores: records.saturating_mul(self.score_row_bytes()),
        }
    }

    /// The axis to cut so that each tensor fits a binding, if one does not.
    pub(super) fn oversized_axis(&self, region: &Region) -> Option<Axis> {
        let limit = self.limits.tensor_bytes();
        self.tensors.iter().find_map(|(layout, axes)| region.oversized_axis(layout, *axes, limit))
    }

    /// The axis to cut so that scratch memory and a schedule of `words` bytes fit their budgets.
    pub(super) fn axis_to_fit(
        &self,
        region: &Region,
        scratch: Scratch,
        words: u64,
    ) -> Option<Axis> {
        let shape = &self.visibility.shape;
        if scratch.largest().max(words) > self.limits.binding_bytes {
            return region.cheapest_axis(64).or_else(|| region.cheapest_axis(1));
        }
        // Position terms stay well below the size of one score matrix.
        let term_bytes = (2 * shape.queries as u64 * shape.keys as u64).clamp(MIB / 4, 16 * MIB);
        let is_over = scratch.state > self.limits.state_bytes() || scratch.terms > term_bytes;
        if is_over { region.cheapest_axis(64) } else { None }
    }
}
