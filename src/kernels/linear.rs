//! Chooses and compiles the kernels of a linear layer.

use super::product::Product;
use super::{FEW_ROWS, Hardware};
use crate::error::Result;
use crate::runtime::{LaunchGrid, Pipeline, Shader, Storage, product_shader};
use crate::tensor::{Element, Layout};

/// The most multiply-adds of a product that does not repay compiling large tiles.
const SMALL_PRODUCT: usize = 1 << 22;
/// About as many threads as a large GPU needs to keep its memory busy.
const WANTED_THREADS: usize = 1 << 16;
/// With fewer blocks, the tiled kernel leaves most of a GPU idle while each walks the inner axis.
const LEAST_BLOCKS: usize = 32;
/// From here on, each of a workgroup's threads has enough of the inner axis to repay summing their shares.
const LONG_INNER: usize = 512;

/// What later inputs may have, where that is more than the planned one has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LaterRows {
    pub(crate) items: usize,
    /// Of each item.
    pub(crate) length: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct LinearKernels {
    few_rows: Pipeline,
    /// The same kernel on its most rows, where a GPU may get too few blocks of the tiled one.
    several_rows: Option<Pipeline>,
    /// Absent where the planned input is too small to repay its compilation.
    tiled: Option<Pipeline>,
}

impl LinearKernels {
    /// `bound` makes a shader from a template's name, with the layer's tensors.
    pub(crate) fn compile(
        hardware: &Hardware,
        input: &Layout,
        later: LaterRows,
        columns: usize,
        bound: impl Fn(&'static str) -> Shader,
    ) -> Result<Self> {
        let [outer, batch, length, inner] = input.dims();
        let items = outer.saturating_mul(batch).max(later.items);
        let rows = items.saturating_mul(length.max(later.length));
        let is_tiled =
            rows > FEW_ROWS && !hardware.is_small(&[rows, inner, columns], SMALL_PRODUCT);
        // What is planned for a prompt then serves one token for each item.
        let few = if is_tiled { items } else { rows }.clamp(1, FEW_ROWS).next_power_of_two();
        let on_few_rows = |rows| {
            // In software, more columns spread the cost of loading the input.
            let (lanes, block_columns) = if hardware.is_software() {
                (8, 16)
            } else {
                (lanes(hardware, rows, columns, inner), 4)
            };
            let shader = bound("ops/linear_few_rows").define("lanes", lanes);
            hardware.pipeline(shader.define("block_rows", rows).define("columns", block_columns))
        };
        let may_idle = is_tiled && !hardware.is_software() && inner >= LONG_INNER;
        let several_rows = may_idle.then(|| on_few_rows(FEW_ROWS)).transpose()?;
        let tiled = is_tiled.then(|| {
            let columns = if hardware.is_software() { columns.min(64) } else { columns };
            let shader = bound("ops/linear_tiled");
            let on_matrices = Product::on_matrices(hardware, shader.clone());
            hardware.pipeline(
                on_matrices
                    .unwrap_or_else(|| Product::new(hardware, false).define(shader, columns)),
            )
        });
        Ok(Self { few_rows: on_few_rows(few)?, several_rows, tiled: tiled.transpose()? })
    }

    /// The faster kernel for so many rows, and its grid. Either gives right results.
    pub(crate) fn for_block(
        &self,
        rows: usize,
        columns: usize,
        inner: usize,
    ) -> (&Pipeline, LaunchGrid) {
        /// Below so many rows, reading a weight takes longer than using it.
        const MEMORY_BOUND_ROWS: usize = 32;
        let block =
            |kernel: &Pipeline| ["block_rows", "columns"].map(|name| kernel.shader.number(name));
        let blocks = |kernel: &Pipeline| {
            let [block_rows, block_columns] = block(kernel);
            rows.div_ceil(block_rows) * columns.div_ceil(block_columns)
        };
        let kernel = match (&self.tiled, &self.several_rows) {
            _ if rows <= 2 * block(&self.few_rows)[0] => &self.few_rows,
            (Some(tiled), Some(several_rows)) if blocks(tiled) < LEAST_BLOCKS => several_rows,
            (tiled, _) => tiled.as_ref().unwrap_or(&self.few_rows),
        };
        let ([block_rows, block_columns], workgroups) = (block(kernel), blocks(kernel));
        let work = (block_rows.max(MEMORY_BOUND_ROWS) * block_columns) as u64 * inner as u64;
        (kernel, LaunchGrid { workgroups, work })
    }
}

/// The threads that divide the inner axis of four columns on a GPU. Where the columns alone are too
/// few to fill it, they are more.
fn lanes(hardware: &Hardware, rows: usize, columns: usize, inner: usize) -> usize {
    let is_useful = |&lanes: &usize| {
        lanes * columns.div_ceil(4) <= WANTED_THREADS
            && lanes <= inner / 4
            && hardware.holds(lanes, 16 * rows * (lanes + 1))
    };
    [256, 128].into_iter().find(is_useful).unwrap_or(64)
}

/// Multiplies f32 gradients by factors of one type, both at any strides. `lengths` are the linear
/// layer's rows, outputs and inputs.
pub(crate) fn gradient_product(
    hardware: &Hardware,
    factors: Element,
    lengths: [usize; 3],
) -> Result<Pipeline> {
    let product = Product::new(hardware, hardware.is_small(&lengths, SMALL_PRODUCT));
    let columns = if hardware.is_software() { lengths[2].min(64) } else { lengths[2] };
    let shader = product_shader(Storage::FLOATS, Storage::scalars(factors));
    hardware.pipeline(product.define(shader, columns))
}
