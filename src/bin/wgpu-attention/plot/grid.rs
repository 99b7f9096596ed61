//! Fits some rows and keys into the cells of a heat map.

use std::ops::Range;

use indicatif::HumanCount;
use wgpu_attention::Shape;
use wgpu_attention::ndarray::{Array2, ArrayView2, s};

use super::draw::{Axis, ColourScale, MAX_CELLS, Panel};

pub(super) struct Grid {
    pub(super) rows: Range<usize>,
    pub(super) keys: Range<usize>,
    /// The rows and the keys in a cell.
    pub(super) cell: (usize, usize),
}

impl Grid {
    pub(super) fn new(rows: Range<usize>, keys: Range<usize>) -> Self {
        let cell = (rows.len().div_ceil(MAX_CELLS), keys.len().div_ceil(MAX_CELLS));
        Self { rows, keys, cell }
    }

    /// All rows and keys, with as many of each in a cell.
    pub(super) fn square(rows: usize, keys: usize) -> Self {
        let side = rows.max(keys).div_ceil(MAX_CELLS);
        Self { rows: 0..rows, keys: 0..keys, cell: (side, side) }
    }

    pub(super) fn is_exact(&self) -> bool {
        self.cell == (1, 1)
    }

    /// A panel with one of `cells` for each cell.
    pub(super) fn heat_map(
        &self,
        heading: &str,
        cells: &Array2<f64>,
        scale: &ColourScale,
    ) -> Panel {
        let Self { rows, keys, cell: (height, width) } = self;
        let axes = [
            Axis::cells("key", keys.start as f64, keys.end as f64 - 1.0),
            Axis::cells("query row", rows.end as f64 - 1.0, rows.start as f64),
        ];
        Panel::heat_map(heading, axes, [*width, *height], cells, scale)
    }

    /// The mean of each cell's finite values, from a matrix of the grid's rows and of all keys.
    pub(super) fn means(&self, matrix: ArrayView2<f32>) -> Array2<f64> {
        let (matrix, (height, width)) = (matrix.slice(s![.., self.keys.clone()]), self.cell);
        let cells = (self.rows.len().div_ceil(height), self.keys.len().div_ceil(width));
        let mut totals = Array2::from_elem(cells, (0.0, 0.0));
        for ((row, key), &value) in matrix.indexed_iter().filter(|(_, value)| value.is_finite()) {
            let (sum, count) = &mut totals[[row / height, key / width]];
            (*sum, *count) = (*sum + f64::from(value), *count + 1.0);
        }
        totals.mapv(|(sum, count)| sum / count)
    }

    /// Says which part of a call is drawn.
    pub(super) fn caption(&self, shape: &Shape) -> String {
        let count = |count: usize| HumanCount(count as u64);
        let part = |name: &str, range: &Range<usize>, all: usize| {
            let (first, last) = (count(range.start), count(range.end - 1));
            match range.len() {
                1 => format!("{name} {first} of {}", count(all)),
                some if some < all => format!("{name}s {first} to {last} of {}", count(all)),
                _ => format!("all {} {name}s", count(all)),
            }
        };
        let (height, width) = (count(self.cell.0), count(self.cell.1));
        let cells = format!("; a cell is the mean of {height} × {width} pairs");
        format!(
            "{}, {}{}",
            part("row", &self.rows, shape.queries),
            part("key", &self.keys, shape.keys),
            if self.is_exact() { "" } else { &cells }
        )
    }
}
