//! Chooses and compiles the kernels of a linear layer.

use super::gpu::{Engine, Grid, Pipeline};
use crate::plan::{ProductTile, Target};
use crate::shader::Shader;
use crate::{Layout, Result};

/// The most rows that share one reading of the weights, without the tiled product.
const FEW_ROWS: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct LinearKernels {
    few_rows: LinearKernel,
    /// Absent where the planned input is too small to repay its compilation.
    tiled: Option<LinearKernel>,
}

#[derive(Clone, Debug)]
pub(super) struct LinearKernel {
    pub(super) pipeline: Pipeline,
    /// The part of the output that one workgroup takes.
    rows: usize,
    columns: usize,
}

impl LinearKernels {
    /// `bound` makes a shader from a template's name, with the layer's tensors.
    pub(super) fn compile(
        engine: &Engine,
        input: &Layout,
        columns: usize,
        bound: impl Fn(&'static str) -> Shader,
    ) -> Result<Self> {
        let [outer, batch, length, inner] = input.dims();
        let items = outer.saturating_mul(batch);
        let rows = items.saturating_mul(length);
        let is_tiled = rows > FEW_ROWS && !engine.is_small(&[rows, inner, columns], 1 << 22);
        // What is planned for a prompt then serves steps of one token for each item.
        let few = if is_tiled { items } else { rows }.clamp(1, FEW_ROWS).next_power_of_two();
        let (lanes, column_quads) = match engine.target() {
            Target::Gpu => (64, 1),
            // More columns spread the cost of loading the input.
            Target::Cpu { .. } => (8, 4),
        };
        let shader = bound("layer/linear_few_rows")
            .define("lanes", lanes)
            .define("rows", few)
            .define("column_quads", column_quads);
        let few_rows = LinearKernel {
            pipeline: engine.pipeline(shader)?,
            rows: few,
            columns: 4 * column_quads,
        };
        let tiled = is_tiled.then(|| {
            let tile = ProductTile::new(engine.target(), columns, false);
            let shader =
                bound("layer/linear_tiled").product(tile).define("block_rows", tile.rows());
            let pipeline = engine.pipeline(shader)?;
            Ok(LinearKernel { pipeline, rows: tile.rows(), columns: tile.columns })
        });
        Ok(Self { few_rows, tiled: tiled.transpose()? })
    }

    /// The faster kernel for so many rows. Either gives right results.
    pub(super) fn for_rows(&self, rows: usize) -> &LinearKernel {
        self.tiled.as_ref().filter(|_| rows > 2 * self.few_rows.rows).unwrap_or(&self.few_rows)
    }
}

impl LinearKernel {
    pub(super) fn grid(&self, rows: usize, columns: usize, inner: usize) -> Grid {
        /// Below so many rows, reading a weight takes longer than using it.
        const MEMORY_BOUND_ROWS: usize = 32;
        let workgroups = rows.div_ceil(self.rows) * columns.div_ceil(self.columns);
        Grid {
            workgroups,
            work: (self.rows.max(MEMORY_BOUND_ROWS) * self.columns) as u64 * inner as u64,
        }
    }
}
