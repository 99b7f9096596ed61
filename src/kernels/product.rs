//! Tiled matrix products: for linear maps, the staged kernel, and the passes of terms.

use super::software::LANES;
use super::{Hardware, matrix};
use crate::runtime::{LOOP_BUDGET, Shader};

/// The longest inner axis of one dispatch.
pub(crate) const MOST_INNER: usize = LOOP_BUDGET * 2;

/// How a workgroup's threads divide a block of the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    is_software: bool,
    shares_loads: bool,
    thread_rows: usize,
    most_columns: usize,
}

impl Product {
    /// For few rows, a block is slower for each, and much quicker to compile.
    pub(super) fn new(hardware: &Hardware, has_few_rows: bool) -> Self {
        let is_software = hardware.is_software();
        let shares_loads = is_software && hardware.shuffles_in_eights;
        let (thread_rows, most_columns) = match (is_software, has_few_rows) {
            (true, true) => (1, LANES),
            (true, false) => (8, if shares_loads { 128 } else { LANES }),
            (false, true) => (1, 32),
            (false, false) if hardware.has_many_registers() && hardware.holds(128, 0) => (8, 128),
            (false, false) => (8, if hardware.holds(128, 0) { 64 } else { 32 }),
        };
        Self { is_software, shares_loads, thread_rows, most_columns }
    }

    /// As [`define`](Self::define), for two f16 factors on tensor cores, if the device has those.
    pub(super) fn on_matrices(hardware: &Hardware, shader: Shader) -> Option<Shader> {
        const STRIPS: usize = 4;
        let side = hardware.matrix_side?;
        let (rows, columns): (usize, usize) = (8 * side, 64);
        let shader = shader
            .define("product", "matrix")
            .define("block_rows", rows)
            .define("columns", columns);
        let threads = matrix::threads(hardware, STRIPS);
        let fits = hardware.holds(threads, 80 * (rows + columns) + 72 * rows);
        fits.then(|| matrix::define(hardware, shader, side, STRIPS, threads))
    }

    /// The rows of a block. Eight threads divide them, on any processor.
    pub(super) fn rows(self) -> usize {
        8 * self.thread_rows
    }

    /// Defines what `product/product.wgsl` needs, for a result with about so many columns.
    pub(super) fn define(self, shader: Shader, columns: usize) -> Shader {
        let least = if self.is_software { 16 } else { 32 };
        // The widest blocks load their rows half as often, but take longer to compile.
        let columns =
            columns.clamp(least, if columns >= 512 { 128 } else { 64 }).next_power_of_two();
        shader
            .define("product", if self.is_software { "software" } else { "portable" })
            .define("shares_loads", self.shares_loads)
            .define("thread_rows", self.thread_rows)
            .define("block_rows", self.rows())
            .define("columns", columns.min(self.most_columns))
    }
}
