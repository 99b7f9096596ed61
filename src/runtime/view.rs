//! Views of device buffers, and the checks on them.

use std::fmt::Display;
use std::sync::Arc;

use super::{Block, Buffer, Mapping, Scratch, Usage};
use crate::error::{Error, Result};
use crate::tensor::{Layout, Window};

/// A tensor on the device: memory, and where the elements lie in it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct View {
    pub(super) memory: Memory,
    layout: Layout,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Memory {
    Buffer(Buffer),
    Scratch(Scratch),
    /// A table from the host, which travels with the pass.
    Inline(Arc<[u8]>),
}

/// A view with the name that errors and shaders know it by.
pub(crate) type Named<'a> = (&'static str, &'a View);

impl View {
    pub(crate) fn new(buffer: Buffer, layout: Layout) -> Self {
        Self { memory: Memory::Buffer(buffer), layout }
    }

    /// A tensor that lasts from one dispatch of a recording to another.
    pub(crate) fn scratch(scratch: Scratch, layout: Layout) -> Self {
        Self { memory: Memory::Scratch(scratch), layout }
    }

    /// Another view of the same memory.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self { memory: self.memory.clone(), layout }
    }

    pub(crate) fn window(&self, window: Window) -> Self {
        self.with_layout(self.layout.window(window))
    }

    /// The view with two of its four padded axes exchanged.
    pub(crate) fn swapped(&self, first: usize, second: usize) -> Self {
        self.with_layout(self.layout.swapped(first, second))
    }

    /// A block's part of the view.
    pub(crate) fn part<const AXES: usize>(&self, block: &Block<AXES>, mapping: Mapping) -> Self {
        self.with_layout(block.of(&self.layout, mapping))
    }

    /// For views that come from the application or go to it, which are never of scratch memory.
    pub(crate) fn buffer(&self) -> &Buffer {
        match &self.memory {
            Memory::Buffer(buffer) => buffer,
            _ => unreachable!("no scratch tensor leaves the crate"),
        }
    }

    pub(crate) fn shares_buffer(&self, other: &Self) -> bool {
        self.memory == other.memory
    }

    /// Whether a dispatch that writes one cannot bind the other. Stand-ins count as apart.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.shares_buffer(other) && self.memory != Memory::Scratch(Scratch::UNBOUND)
    }

    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.shares_buffer(other) && self.layout.may_overlap(&other.layout)
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Checks that the buffer holds the view, and has a usage.
    pub(crate) fn check(&self, name: impl Display, usage: Usage) -> Result<()> {
        let Memory::Buffer(buffer) = &self.memory else { return Ok(()) };
        buffer.allocation().check_usage(&name, usage)?;
        let needed = self.layout.buffer_size();
        if needed > buffer.size() {
            let expected = format!("at least {needed} bytes, for {:?}", self.layout);
            return Err(Error::buffer(name, expected, format!("{} bytes", buffer.size())));
        }
        Ok(())
    }
}

impl AsRef<Layout> for View {
    fn as_ref(&self) -> &Layout {
        &self.layout
    }
}

impl From<&View> for View {
    fn from(view: &View) -> Self {
        view.clone()
    }
}

/// Checks the buffers of one operation, whose outputs may overlap neither inputs nor each other.
pub(crate) fn check_buffers(inputs: &[Named<'_>], outputs: &[Named<'_>]) -> Result<()> {
    for (name, tensor) in inputs.iter().chain(outputs) {
        tensor.check(name, Usage::Storage)?;
    }
    for (index, (name, output)) in outputs.iter().enumerate() {
        if output.layout.may_repeat_elements() {
            let expected = "strides that give each element a place of its own";
            return Err(Error::shape(name, expected, format!("{:?}", output.layout)));
        }
        for (other_name, other) in inputs.iter().chain(&outputs[..index]) {
            if output.may_overlap(other) {
                let expected = format!("no overlap with {other_name}, which is {:?}", other.layout);
                return Err(Error::buffer(name, expected, format!("{:?}", output.layout)));
            }
        }
    }
    Ok(())
}

/// As [`check_buffers`], but an output may be the very same view as an input.
pub(crate) fn check_in_place(inputs: &[Named<'_>], outputs: &[Named<'_>]) -> Result<()> {
    let is_output = |input: &View| {
        let place = |layout: &Layout| {
            (layout.element(), layout.dims(), layout.broadcast_strides(), layout.offset())
        };
        let is_same = |output: &View| place(output.layout()) == place(input.layout());
        outputs.iter().any(|(_, output)| output.shares_buffer(input) && is_same(output))
    };
    let others: Vec<_> = inputs.iter().copied().filter(|(_, input)| !is_output(input)).collect();
    check_buffers(&others, outputs)
}
