//! Adds products of matrices to gradients, with the same bits each time.
//!
//! The inner axis may be very long, and the result small. So each slab of that axis has a result of
//! its own, and those are then summed.

use super::{
    Block, Commands, LaunchGrid, MOST_ADDITIONS, Mapping, Named, Params, Pipeline, Resource,
    Runtime, Scratch, Shader, Storage, Summation, View, fitting_lengths,
};
use crate::error::Result;
use crate::tensor::{Element, Layout};

/// The axes of the work are two of matrices, the rows, the columns, and the inner axis.
const GRADIENTS: Mapping = [Some(0), Some(1), Some(2), Some(4)];
const FACTORS: Mapping = [Some(0), Some(1), Some(3), Some(4)];
const TARGET: Mapping = [Some(0), Some(1), Some(2), Some(3)];
const SLABS: Scratch = Scratch("slabs");
const MOST_SLAB_BYTES: u64 = 16 << 20;

/// For [`Commands::add_product`], once it has been made a matrix product.
pub(crate) fn product_shader(gradients: Storage, factors: Storage) -> Shader {
    let shader =
        Shader::new("runtime/slabs").reads("gradients", gradients).reads("factors", factors);
    shader.writes("output", Storage { element: Element::F32, in_quads: true })
}

/// What a product makes of a factor that is not finite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Factors {
    /// It shows in the result.
    Seen,
    /// It counts as 0. Padding may hold NaN where its gradients are 0, and elsewhere they are NaN too.
    MayBeUnseen,
}

impl Commands {
    /// Adds `gradients · factorsᵀ` to an f32 target: `[a, b, m, k]` by `[a, b, n, k]` to `[a, b, m, n]`.
    ///
    /// The factors may broadcast `a` or `b`, and where the target does, they are summed over.
    pub(crate) fn add_product(
        &mut self,
        runtime: &Runtime,
        pipeline: &Pipeline,
        [gradients, factors]: [&View; 2],
        kind: Factors,
        (name, target): Named<'_>,
    ) -> Result<()> {
        let ([a, b, rows, inner], columns) = (gradients.layout().dims(), target.layout().dims()[3]);
        let (whole, binding) = ([a, b, rows, columns, inner], runtime.limits().tensor_bytes());
        if whole.contains(&0) {
            return Ok(());
        }
        let budget = MOST_SLAB_BYTES.min(binding);
        let mut lengths = fitting_lengths(whole, &[(results(whole, 1), TARGET)], budget);
        let keeps_outer = lengths[0] > 1 && target.layout().dims()[0] > 1;
        let slabs =
            if keeps_outer { 1 } else { (budget / results(lengths, 1).buffer_size()).max(1) };
        lengths[4] = inner.min((slabs as usize).saturating_mul(MOST_ADDITIONS));
        let read = [(*gradients.layout(), GRADIENTS), (*factors.layout(), FACTORS)];
        let summation = Summation::of_floats(runtime)?;
        let [block_rows, block_columns] =
            ["block_rows", "columns"].map(|name| pipeline.shader.number(name));
        for block in Block::all(whole, fitting_lengths(lengths, &read, binding)) {
            let lengths @ [a, b, rows, columns, inner] = block.lengths();
            let (slabs, slab_length) = (inner.div_ceil(MOST_ADDITIONS), inner.min(MOST_ADDITIONS));
            let written = View::scratch(SLABS, results(lengths, slabs));
            let params = Params::default()
                .with("shape", [a, b, rows, columns])
                .with("inner", inner)
                .with("slab_length", slab_length)
                .with("slabs", slabs)
                .with("may_be_unseen", kind == Factors::MayBeUnseen);
            let workgroups =
                a * slabs * b * rows.div_ceil(block_rows) * columns.div_ceil(block_columns);
            let grid =
                LaunchGrid { workgroups, work: (block_rows * block_columns * slab_length) as u64 };
            self.dispatch(pipeline, &params, grid, |binding| {
                Resource::tensor(
                    name,
                    match binding {
                        "gradients" => gradients.part(&block, GRADIENTS),
                        "factors" => factors.part(&block, FACTORS),
                        _ => written.clone(),
                    },
                )
            })?;
            let written = written.window([None, None, None, Some(0..columns)]);
            summation.add(self, &written, (name, &target.part(&block, TARGET)))?;
        }
        Ok(())
    }
}

/// A block's results for so many slabs, in rows of whole quads.
fn results([a, b, rows, columns, _]: [usize; 5], slabs: usize) -> Layout {
    Layout::new(Element::F32, [a * slabs, b, rows, columns.next_multiple_of(4)])
}
