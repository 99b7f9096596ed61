//! Operations in which each row of the output depends only on the same row of each input.

use super::blocks::{Block, DISPATCH_ITEMS, quad_grid};
use super::gpu::{Engine, Pipeline, Recording, Resource, Tensor, check_buffers};
use super::relay::Relay;
use super::wgpu;
use crate::shader::{Shader, Storage};
use crate::{Layout, Result};

/// A tensor with the name that errors and shaders know it by.
pub(super) type Named<'a> = (&'static str, &'a Tensor);

/// A shader that includes `common/pointwise.wgsl`.
#[derive(Clone, Debug)]
pub(super) struct Pointwise {
    engine: Engine,
    pipeline: Pipeline,
    relay: Relay,
    /// What the shader binds apart from tensors. Such a shader also has parameters for each item.
    table: Option<wgpu::Buffer>,
}

impl Pointwise {
    /// Adds the binding `output` to the shader, and compiles it.
    pub(super) fn new(
        engine: &Engine,
        shader: Shader,
        output: &Layout,
        table: Option<wgpu::Buffer>,
    ) -> Result<Self> {
        let output = Storage::quads(output);
        let pipeline = engine.pipeline(shader.writes("output", output))?;
        let relay = Relay::new(engine, output, output)?;
        Ok(Self { engine: engine.clone(), pipeline, relay, table })
    }

    /// The operation on tensors that have been checked. The output may be one of the inputs.
    pub(super) fn recording<P: bytemuck::NoUninit>(
        &self,
        inputs: &[Named<'_>],
        (name, output): Named<'_>,
        params: impl Fn(&Block) -> P,
    ) -> Result<Recording> {
        let is_direct = !inputs.iter().any(|(_, input)| input.shares_buffer(output));
        let tensors = || inputs.iter().map(|&(_, input)| input).chain([output]);
        let bound =
            |block: &Block| tensors().map(|tensor| block.of(tensor.layout())).collect::<Vec<_>>();
        let most_items = if self.table.is_some() { DISPATCH_ITEMS } else { usize::MAX };
        let mut recording = Recording::new(&self.engine);
        for block in Block::cut(&self.engine, output.layout().dims(), most_items, bound) {
            let part = output.with_layout(block.of(output.layout()));
            self.relay.write(&mut recording, (name, &part), is_direct, |recording, written| {
                let grid = quad_grid(part.layout().dims());
                recording.dispatch(&self.pipeline, &params(&block), grid, |binding| {
                    match (inputs.iter().find(|(name, _)| *name == binding), &self.table) {
                        (Some(&(name, input)), _) => {
                            Resource::Tensor(name, input, block.of(input.layout()))
                        }
                        (None, Some(table)) if binding != "output" => Resource::Buffer(table),
                        (None, _) => Resource::Tensor(name, written, *written.layout()),
                    }
                })
            })?;
        }
        Ok(recording)
    }
}

/// As [`check_buffers`], but an output may be the very same view as an input.
pub(super) fn check_in_place(inputs: &[Named<'_>], outputs: &[Named<'_>]) -> Result<()> {
    let is_output = |input: &Tensor| {
        let place =
            |layout: &Layout| (layout.element(), layout.dims(), layout.steps(), layout.offset());
        let is_same = |output: &Tensor| place(output.layout()) == place(input.layout());
        outputs.iter().any(|(_, output)| output.shares_buffer(input) && is_same(output))
    };
    let others: Vec<_> = inputs.iter().copied().filter(|(_, input)| !is_output(input)).collect();
    check_buffers(&others, outputs)
}
