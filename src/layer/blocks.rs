//! Cuts an operation on rows into blocks whose tensors each fit one binding.

use std::fmt::Display;
use std::ops::Range;

use super::gpu::{Engine, Grid, pieces};
use crate::shape::{Extent, check_shape};
use crate::{Layout, Result};

/// The most batch items of a dispatch that has parameters for each item.
pub(super) const DISPATCH_ITEMS: usize = 32;

/// A range on each of the three axes before the last.
#[derive(Clone, Debug)]
pub(super) struct Block(pub(super) [Range<usize>; 3]);

impl Block {
    /// Cuts the rows of `dims` until the layouts that `bound` gives for each block fit. A single row
    /// that does not is left for its dispatch to refuse.
    pub(super) fn cut<L: IntoIterator<Item = Layout>>(
        engine: &Engine,
        dims: [usize; 4],
        most_items: usize,
        bound: impl Fn(&Self) -> L,
    ) -> Vec<Self> {
        if dims.contains(&0) {
            return Vec::new();
        }
        let limit = engine.limits().tensor_bytes();
        let by_items = pieces(0..dims[0], most_items.min(dims[0]));
        let mut pending: Vec<_> =
            by_items.map(|items| Self([items, 0..dims[1], 0..dims[2]])).collect();
        let mut blocks = Vec::new();
        while let Some(block) = pending.pop() {
            let is_oversized = |layout: &Layout| layout.with_offset(0).buffer_size() > limit;
            let widest_axis = |layout: Layout| {
                let extent =
                    |&axis: &usize| layout.steps()[axis].saturating_mul(layout.dims()[axis]);
                (0..3).filter(|&axis| block.0[axis].len() > 1).max_by_key(extent)
            };
            match bound(&block).into_iter().find(is_oversized).and_then(widest_axis) {
                Some(axis) => pending.extend(block.halves(axis)),
                None => blocks.push(block),
            }
        }
        blocks
    }

    fn halves(&self, axis: usize) -> [Self; 2] {
        let Range { start, end } = self.0[axis];
        [start.midpoint(end)..end, start..start.midpoint(end)].map(|range| {
            let mut half = self.clone();
            half.0[axis] = range;
            half
        })
    }

    /// The block's rows of a tensor.
    pub(super) fn of(&self, layout: &Layout) -> Layout {
        let [items, heads, rows] = self.0.clone().map(Some);
        layout.window([items, heads, rows, None])
    }

    pub(super) fn rows(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }

    /// `params.shape` in WGSL.
    pub(super) fn shape(&self, columns: usize) -> [u32; 4] {
        [self.0[0].len(), self.0[1].len(), self.0[2].len(), columns].map(|length| length as u32)
    }
}

/// The grid of a shader that includes `common/pointwise.wgsl`.
pub(super) fn quad_grid(dims: [usize; 4]) -> Grid {
    Grid::plain(dims[0] * dims[1] * dims[2] * dims[3].div_ceil(4), 12)
}

/// Checks that a tensor holds floats, in this shape. Leading axes of length 1 make no difference.
pub(super) fn check_floats(name: impl Display, layout: &Layout, shape: &[usize]) -> Result<()> {
    layout.element().check_float(&name)?;
    let expected: Vec<_> = shape.iter().copied().map(Extent::Exactly).collect();
    check_shape(name, layout.shape(), &expected)
}

/// The shape of a tensor with another length on its last axis.
pub(super) fn with_columns(layout: &Layout, columns: usize) -> Vec<usize> {
    let rows = layout.shape().split_last().map_or(&[][..], |(_, rows)| rows);
    [rows, &[columns]].concat()
}

/// One value for each batch item, from as many values or from one for all.
pub(super) fn each_item<T: Copy>(
    name: &str,
    values: &[T],
    batch: usize,
) -> Result<impl Fn(usize) -> T> {
    check_shape(name, &[values.len()], &[Extent::OrOne(batch)])?;
    Ok(|item: usize| values[item % values.len()])
}
