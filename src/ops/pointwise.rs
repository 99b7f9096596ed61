//! Operations in which each row of the output depends only on the same row of each input.

use std::sync::Arc;

use super::Context;
use super::relay::{Relay, Writing};
use crate::error::Result;
use crate::runtime::{
    Block, Buffer, Commands, LaunchGrid, Named, Params, Pipeline, ROW_AXES, Resource, Runtime,
    Shader, Storage, fitting_lengths,
};
use crate::spec::MOST_ROTARY_AXES;
use crate::tensor::{Element, Layout};

/// The most batch items of a dispatch that has parameters for each item.
pub(super) const DISPATCH_ITEMS: usize = 32;
/// The binding of [`BlockValues::by_row`].
pub(super) const BY_ROW: &str = "by_row";

/// A shader that includes `runtime/pointwise.wgsl`. If it defines `row_lanes`, so many threads take a row.
#[derive(Clone, Debug)]
pub(super) struct Pointwise {
    pub(super) runtime: Runtime,
    pipeline: Pipeline,
    relay: Relay,
    /// What the shader binds apart from tensors. Such a shader also has parameters for each item.
    table: Option<Buffer>,
}

/// What the host gives the dispatch of one block of items, heads and rows.
pub(super) struct BlockValues {
    pub(super) params: Params,
    /// The positions of each item's rows, for a shader with a table.
    pub(super) by_row: Option<Arc<[u8]>>,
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
        output: Named<'_>,
        params: impl Fn(&Block<3>) -> Params,
    ) -> Result<Commands> {
        let values = |block: &Block<3>| BlockValues { params: params(block), by_row: None };
        self.writing(inputs, output, Writing::Replacing, values)
    }

    /// Only a shader that includes `ops/adding.wgsl` can add.
    pub(super) fn writing(
        &self,
        inputs: &[Named<'_>],
        (name, output): Named<'_>,
        writing: Writing,
        values: impl Fn(&Block<3>) -> BlockValues,
    ) -> Result<Commands> {
        let is_direct = !inputs.iter().any(|(_, input)| input.shares_buffer(output));
        let [items, heads, rows, _] = output.layout().dims();
        let by_row = Layout::new(Element::U32, [items, 1, rows, 2 * MOST_ROTARY_AXES]);
        let views = inputs.iter().map(|&(_, input)| input).chain([output]);
        let layouts = views.map(|view| *view.layout()).chain(self.table.as_ref().map(|_| by_row));
        let tensors: Vec<_> = layouts.map(|layout| (layout, ROW_AXES)).collect();
        let most_items = if self.table.is_some() { items.min(DISPATCH_ITEMS) } else { items };
        let bytes = self.runtime.limits().tensor_bytes();
        let lengths = fitting_lengths([most_items, heads, rows], &tensors, bytes);
        let mut commands = Commands::new(&self.runtime);
        for block in
            Block::all([items, heads, rows], lengths).take_while(|_| !output.layout().is_empty())
        {
            let (part, BlockValues { params, by_row }) =
                (output.part(&block, ROW_AXES), values(&block));
            let dims = part.layout().dims();
            self.relay.write(
                &mut commands,
                (name, &part),
                is_direct,
                writing,
                |commands, written, writing| {
                    let params = params.and(&writing.params()).with("shape", dims);
                    commands.dispatch(&self.pipeline, &params, self.grid(dims), |binding| {
                        match (
                            inputs.iter().find(|(name, _)| *name == binding),
                            &self.table,
                            &by_row,
                        ) {
                            (Some(&(name, input)), ..) => {
                                Resource::tensor(name, input.part(&block, ROW_AXES))
                            }
                            (None, _, Some(by_row)) if binding == BY_ROW => {
                                Resource::Inline(by_row)
                            }
                            (None, Some(table), _) if binding != "output" => Resource::whole(table),
                            _ => Resource::tensor(name, written.clone()),
                        }
                    })
                },
            )?;
        }
        Ok(commands)
    }

    fn grid(&self, dims @ [items, heads, rows, columns]: [usize; 4]) -> LaunchGrid {
        match self.pipeline.shader.number("row_lanes") {
            0 => LaunchGrid::of_quads(dims),
            lanes => LaunchGrid::plain(items * heads * rows * lanes, 5 * columns.div_ceil(lanes)),
        }
    }
}
