//! Writes an output by way of scratch memory, since one dispatch cannot both read a buffer and write it.

use crate::error::Result;
use crate::kernels::Hardware;
use crate::runtime::{
    Commands, LaunchGrid, Named, Params, Pipeline, Resource, Scratch, Shader, Storage, View,
};
use crate::tensor::{Element, Layout};

#[derive(Clone, Debug)]
pub(super) struct Relay {
    copy: Pipeline,
    element: Element,
}

impl Relay {
    /// For a shader that writes as `written`, on behalf of an output that is stored as `output`.
    pub(super) fn new(hardware: &Hardware, written: Storage, output: Storage) -> Result<Self> {
        let shader = Shader::new("ops/copy").reads("input", written).writes("output", output);
        Ok(Self { copy: hardware.pipeline(shader)?, element: written.element })
    }

    /// What stands in for a part of the output.
    pub(super) fn stand_in(&self, part: &Layout) -> Layout {
        Layout::new(self.element, part.dims())
    }

    /// Has `write` fill a part of the output, which fits one binding: directly, or else a stand-in.
    pub(super) fn write(
        &self,
        commands: &mut Commands,
        (name, part): Named<'_>,
        is_direct: bool,
        write: impl FnOnce(&mut Commands, &View) -> Result<()>,
    ) -> Result<()> {
        if is_direct {
            return write(commands, part);
        }
        let stand_in = View::scratch(Scratch::WORK, self.stand_in(part.layout()));
        write(commands, &stand_in)?;
        let dims = part.layout().dims();
        commands.dispatch(
            &self.copy,
            &Params::default().with("shape", dims),
            LaunchGrid::of_quads(dims),
            |binding| {
                Resource::tensor(
                    name,
                    if binding == "input" { stand_in.clone() } else { part.clone() },
                )
            },
        )
    }
}
