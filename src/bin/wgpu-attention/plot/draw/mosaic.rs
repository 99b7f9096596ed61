//! The cells of a heat map. Each format fills them in its own way, because plotters would write
//! one SVG element for each.

use std::ops::Range;

use plotters::style::RGBColor;
use wgpu_attention::ndarray::Array2;

pub(super) struct Mosaic {
    pub(super) x: Range<i32>,
    pub(super) y: Range<i32>,
    pub(super) cells: Array2<Option<RGBColor>>,
    /// How many cells fit along `x` and along `y`. The last of each may be cut short.
    pub(super) span: [f64; 2],
}

/// Neighbours in a row that have one colour.
pub(super) struct Run {
    pub(super) colour: RGBColor,
    pub(super) row: usize,
    pub(super) columns: Range<usize>,
}

impl Mosaic {
    /// The width and height of a cell.
    pub(super) fn cell_size(&self) -> (f32, f32) {
        let [columns, rows] = self.span;
        (self.x.len() as f32 / columns as f32, self.y.len() as f32 / rows as f32)
    }

    pub(super) fn runs(&self) -> Vec<Run> {
        let mut runs = Vec::<Run>::new();
        for ((row, column), &cell) in self.cells.indexed_iter() {
            let Some(colour) = cell else { continue };
            match runs.last_mut() {
                Some(run) if (run.colour, run.row, run.columns.end) == (colour, row, column) => {
                    run.columns.end += 1;
                }
                _ => runs.push(Run { colour, row, columns: column..column + 1 }),
            }
        }
        runs
    }
}
