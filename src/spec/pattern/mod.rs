//! Sparse patterns: which keys each query sees.

mod check;
mod globals;
mod grid;
mod presets;
mod random;
mod selected;

use std::ops::{BitOr, Range};
use std::sync::Arc;

pub(crate) use grid::{GridPart, GridRule, MOST_AXES};
use ndarray::{Array3, Array4};
pub(crate) use random::draw_ranks;
pub use selected::MAX_SELECTED;
pub(crate) use selected::SelectedPart;

use super::Closure;

/// The keys that each query sees: a union of parts, joined with `|`. The default is every key.
///
/// A pair that two parts name counts once. `i` is the query's position and `j` the key's.
/// Ask [`Coverage`](crate::Coverage) what a pattern amounts to.
///
/// ```
/// use wgpu_attention::Pattern;
///
/// let bigbird = Pattern::window(16, 16) | Pattern::global([0, 1]) | Pattern::random(3, 42);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Pattern {
    pub(crate) parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Full,
    Window {
        left: usize,
        right: usize,
        dilation: usize,
    },
    /// The blocks within `each_side` of the one that holds the query's position.
    BlockWindow {
        size: usize,
        each_side: usize,
    },
    /// A neighbourhood, or chunks.
    Grid(Arc<GridPart>),
    Keys(Range<usize>),
    Global(Arc<[usize]>),
    /// The global list `0..n`, kept short because `n` is not checked until a call.
    LeadingGlobal(usize),
    /// The tokens of the batch's mask.
    GlobalMask,
    Random {
        count: usize,
        block: usize,
        seed: u64,
    },
    Blocks {
        size: usize,
        counts: Arc<Array3<u32>>,
    },
    Mask(Arc<Array4<bool>>),
    Selected(SelectedPart),
    Predicate(Closure<dyn Fn(i64, i64) -> bool + Send + Sync>),
}

impl Pattern {
    /// Every key.
    pub fn full() -> Self {
        Self::of(Part::Full)
    }

    /// A sliding window: the query's own position, `left` keys before it and `right` keys after.
    pub fn window(left: usize, right: usize) -> Self {
        Self::dilated_window(left, right, 1)
    }

    /// A window with gaps: `j - i = n * dilation` for `n` in `-left..=right`.
    pub fn dilated_window(left: usize, right: usize, dilation: usize) -> Self {
        Self::of(Part::Window { left, right, dilation })
    }

    /// Keys that every query sees, such as a prefix. Unlike global tokens, their own rows gain
    /// nothing. The range may be empty, or go past the last key.
    pub fn keys(keys: Range<usize>) -> Self {
        Self::of(Part::Keys(keys))
    }

    /// Global tokens, which see every key and which every query sees.
    pub fn global(tokens: impl IntoIterator<Item = usize>) -> Self {
        Self::of(Part::Global(tokens.into_iter().collect()))
    }

    /// Global tokens that each batch chooses, with [`Inputs::global_mask`](crate::Inputs::global_mask).
    pub fn global_mask() -> Self {
        Self::of(Part::GlobalMask)
    }

    /// `count` keys for each query, drawn uniformly and without repeats from those that `causal`
    /// allows and that no window and no [`global`](Self::global) list names; all of them, if fewer.
    /// Other parts, such as neighbourhoods, do not change the draw.
    ///
    /// One draw serves all heads and batch items. It depends only on the seed, the position and the
    /// candidates, and is the same on every platform and in every release: see the manual's page on
    /// patterns for the generator.
    pub fn random(count: usize, seed: u64) -> Self {
        Self::random_blocks(count, 1, seed)
    }

    /// As [`random`](Self::random), with whole blocks of `block` keys drawn for each block of
    /// positions. A candidate is a block in which `causal` allows some pair, and in which windows
    /// and global lists name none (global rows aside).
    pub fn random_blocks(count: usize, block: usize, seed: u64) -> Self {
        Self::of(Part::Random { count, block, seed })
    }

    /// Names the blocks where `counts[h, row / size, j / size]` is not 0. The shape is
    /// `[H or 1, ceil(Lq / size), ceil(Lk / size)]`.
    ///
    /// A count `m > 1` adds `ln m` to the block's scores, as if it were listed `m` times. BigBird
    /// checkpoints rely on that. Where block masks overlap, the largest count holds.
    pub fn blocks(size: usize, counts: Array3<u32>) -> Self {
        Self::of(Part::Blocks { size, counts: Arc::new(counts) })
    }

    /// Names the pairs where `mask[b, h, row, j]` is set. Any of the four axes may be 1.
    pub fn mask(mask: Array4<bool>) -> Self {
        Self::of(Part::Mask(Arc::new(mask)))
    }

    /// Names the pairs for which `is_visible(i, j)` holds. Planning asks about every pair, so the
    /// answer must not change between calls.
    pub fn from_fn(is_visible: impl Fn(i64, i64) -> bool + Send + Sync + 'static) -> Self {
        Self::of(Part::Predicate(Closure(Arc::new(is_visible))))
    }

    /// The most single random keys of a row, which no other row shares.
    pub(crate) fn listed_keys(&self) -> usize {
        let counts = self.parts.iter().map(|part| match *part {
            Part::Random { count, block: 1, .. } => count,
            _ => 0,
        });
        counts.fold(0, usize::saturating_add)
    }

    fn of(part: Part) -> Self {
        Self { parts: vec![part] }
    }
}

impl Default for Pattern {
    fn default() -> Self {
        Self::full()
    }
}

impl BitOr for Pattern {
    type Output = Self;

    fn bitor(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self
    }
}
