//! Writes an output by way of scratch memory, since one dispatch cannot both read a buffer and write it.

use crate::error::Result;
use crate::kernels::Hardware;
use crate::runtime::{
    Commands, LaunchGrid, Named, Params, Pipeline, Resource, Scratch, Shader, Storage, View,
};
use crate::tensor::{Element, Layout};

/// What becomes of what an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writing {
    Replacing,
    Adding,
}

impl Writing {
    /// What `ops/adding.wgsl` reads.
    pub(super) fn params(self) -> Params {
        Params::default().with("adds", self == Self::Adding)
    }
}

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
    /// It is told whether to add to what is there.
    pub(super) fn write(
        &self,
        commands: &mut Commands,
        (name, part): Named<'_>,
        is_direct: bool,
        writing: Writing,
        write: impl FnOnce(&mut Commands, &View, Writing) -> Result<()>,
    ) -> Result<()> {
        if is_direct {
            return write(commands, part, writing);
        }
        let stand_in = View::scratch(Scratch::WORK, self.stand_in(part.layout()));
        write(commands, &stand_in, Writing::Replacing)?;
        let dims = part.layout().dims();
        commands.dispatch(
            &self.copy,
            &writing.params().with("shape", dims).with("scale", 1_f32),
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
