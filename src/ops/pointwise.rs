//! Operations in which each row of the output depends only on the same row of each input.

use super::Context;
use super::relay::Relay;
use crate::error::Result;
use crate::runtime::{
    Block, Buffer, Commands, LaunchGrid, Named, Params, Pipeline, ROW_AXES, Resource, Runtime,
    Shader, Storage, fitting_lengths,
};
use crate::tensor::Layout;

/// The most batch items of a dispatch that has parameters for each item.
pub(super) const DISPATCH_ITEMS: usize = 32;

/// A shader that includes `runtime/pointwise.wgsl`.
#[derive(Clone, Debug)]
pub(super) struct Pointwise {
    pub(super) runtime: Runtime,
    pipeline: Pipeline,
    relay: Relay,
    /// What the shader binds apart from tensors. Such a shader also has parameters for each item.
    table: Option<Buffer>,
}

impl Pointwise {
    /// Adds the binding `output` to the shader, and compiles it.
    pub(super) fn new(
        context: &Context,
        shader: Shader,
        output: &Layout,
        table: Option<Buffer>,
    ) -> Result<Self> {
        let (hardware, output) = (context.hardware()?, Storage::quads(output));
        let pipeline = hardware.pipeline(shader.writes("output", output))?;
        let relay = Relay::new(&hardware, output, output)?;
        Ok(Self { runtime: hardware.runtime, pipeline, relay, table })
    }

    /// The operation on tensors that have been checked. The output may be one of the inputs.
    pub(super) fn commands(
        &self,
        inputs: &[Named<'_>],
        (name, output): Named<'_>,
        params: impl Fn(&Block<3>) -> Params,
    ) -> Result<Commands> {
        let is_direct = !inputs.iter().any(|(_, input)| input.shares_buffer(output));
        let views = inputs.iter().map(|&(_, input)| input).chain([output]);
        let tensors: Vec<_> = views.map(|view| (*view.layout(), ROW_AXES)).collect();
        let [items, heads, rows, _] = output.layout().dims();
        let most_items = if self.table.is_some() { items.min(DISPATCH_ITEMS) } else { items };
        let lengths = fitting_lengths(
            [most_items, heads, rows],
            &tensors,
            self.runtime.limits().tensor_bytes(),
        );
        let mut commands = Commands::new(&self.runtime);
        for block in
            Block::all([items, heads, rows], lengths).take_while(|_| !output.layout().is_empty())
        {
            let part = output.part(&block, ROW_AXES);
            let dims = part.layout().dims();
            self.relay.write(&mut commands, (name, &part), is_direct, |commands, written| {
                let params = params(&block).with("shape", dims);
                commands.dispatch(&self.pipeline, &params, LaunchGrid::of_quads(dims), |binding| {
                    match (inputs.iter().find(|(name, _)| *name == binding), &self.table) {
                        (Some(&(name, input)), _) => {
                            Resource::tensor(name, input.part(&block, ROW_AXES))
                        }
                        (None, Some(table)) if binding != "output" => Resource::whole(table),
                        (None, _) => Resource::tensor(name, written.clone()),
                    }
                })
            })?;
        }
        Ok(commands)
    }
}
