//! Views of device buffers, and the checks on them.

use std::fmt::Display;

use super::scratch::ScratchKind;
use super::wgpu;
use crate::{Error, Inputs, Layout, Result};

/// A strided view of a device buffer. It is a handle: clones share the buffer.
///
/// Calls check it when they use it: the buffer must hold the view and have the usage `STORAGE`.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(super) memory: Memory,
    layout: Layout,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Memory {
    Buffer(wgpu::Buffer),
    /// Found only when a recording is encoded, so that whole recordings share it and slices do not.
    Scratch(ScratchKind),
}

/// Inputs on the device.
pub type Tensors = Inputs<Tensor>;

impl Tensor {
    /// A view of the application's buffer.
    pub fn new(buffer: &wgpu::Buffer, layout: Layout) -> Self {
        Self { memory: Memory::Buffer(buffer.clone()), layout }
    }

    /// A tensor that lasts from one step of a recording to another.
    pub(crate) fn scratch(kind: ScratchKind, layout: Layout) -> Self {
        Self { memory: Memory::Scratch(kind), layout }
    }

    /// Another view of the same buffer.
    #[must_use]
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { memory: self.memory.clone(), layout }
    }

    /// The buffer.
    pub fn buffer(&self) -> &wgpu::Buffer {
        match &self.memory {
            Memory::Buffer(buffer) => buffer,
            Memory::Scratch(_) => unreachable!("no scratch tensor leaves the crate"),
        }
    }

    pub(crate) fn shares_buffer(&self, other: &Self) -> bool {
        self.memory == other.memory
    }

    /// Where the elements lie in the buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Checks that the buffer holds the view, and has a usage.
    pub(crate) fn check(&self, name: impl Display, usage: wgpu::BufferUsages) -> Result<()> {
        let Memory::Buffer(buffer) = &self.memory else { return Ok(()) };
        if !buffer.usage().contains(usage) {
            let found = format!("{:?}", buffer.usage());
            return Err(Error::buffer(name, format!("the usage {usage:?}"), found));
        }
        let needed = self.layout.buffer_size();
        if needed > buffer.size() {
            let expected = format!("at least {needed} bytes, for {:?}", self.layout);
            return Err(Error::buffer(name, expected, format!("{} bytes", buffer.size())));
        }
        Ok(())
    }
}

impl AsRef<Layout> for Tensor {
    fn as_ref(&self) -> &Layout {
        &self.layout
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone()
    }
}

/// Checks the buffers of one operation, whose outputs may overlap neither inputs nor each other.
pub(crate) fn check_buffers(inputs: &[(&str, &Tensor)], outputs: &[(&str, &Tensor)]) -> Result<()> {
    for (name, tensor) in inputs.iter().chain(outputs) {
        tensor.check(name, wgpu::BufferUsages::STORAGE)?;
    }
    for (index, (name, output)) in outputs.iter().enumerate() {
        if output.layout.may_repeat_elements() {
            let expected = "strides that give each element a place of its own";
            return Err(Error::shape(name, expected, format!("{:?}", output.layout)));
        }
        for (other_name, other) in inputs.iter().chain(&outputs[..index]) {
            if output.shares_buffer(other) && output.layout.may_overlap(&other.layout) {
                let expected = format!("no overlap with {other_name}, which is {:?}", other.layout);
                return Err(Error::buffer(name, expected, format!("{:?}", output.layout)));
            }
        }
    }
    Ok(())
}
