//! Writes an output by way of scratch memory, since one dispatch cannot both read a buffer and write it.

use super::blocks::quad_grid;
use super::gpu::{Engine, Pipeline, Recording, Resource, ScratchKind, Tensor};
use crate::shader::{Shader, Storage};
use crate::{Element, Layout, Result};

#[derive(Clone, Debug)]
pub(super) struct Relay {
    copy: Pipeline,
    element: Element,
}

impl Relay {
    /// For a shader that writes as `written`, on behalf of an output that is stored as `output`.
    pub(super) fn new(engine: &Engine, written: Storage, output: Storage) -> Result<Self> {
        let shader = Shader::new("layer/copy").reads("input", written).writes("output", output);
        Ok(Self { copy: engine.pipeline(shader)?, element: written.element })
    }

    /// What stands in for a part of the output.
    pub(super) fn stand_in(&self, part: &Layout) -> Layout {
        Layout::new(self.element, part.dims())
    }

    /// Has `write` fill a part of the output, which fits one binding: directly, or else a stand-in.
    pub(super) fn write(
        &self,
        recording: &mut Recording,
        (name, part): (&str, &Tensor),
        is_direct: bool,
        write: impl FnOnce(&mut Recording, &Tensor) -> Result<()>,
    ) -> Result<()> {
        if is_direct {
            return write(recording, part);
        }
        let stand_in = Tensor::scratch(ScratchKind::State, self.stand_in(part.layout()));
        write(recording, &stand_in)?;
        let dims = part.layout().dims();
        recording.dispatch(&self.copy, &dims.map(|n| n as u32), quad_grid(dims), |binding| {
            let tensor = if binding == "input" { &stand_in } else { part };
            Resource::Tensor(name, tensor, *tensor.layout())
        })
    }
}
