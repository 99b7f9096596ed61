//! Device memory that a call uses between its dispatches.

use super::{Engine, wgpu};
use crate::Result;
use crate::plan::Scratch;

/// One of the buffers of [`Scratch`], in the order of [`Scratch::sizes`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum ScratchKind {
    State,
    Terms,
    Scores,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ScratchBuffers([Option<wgpu::Buffer>; 3]);

impl ScratchBuffers {
    /// Replaces the buffers that are too small. Commands that use the old ones keep them alive.
    pub(super) fn grow(&mut self, engine: &Engine, needed: Scratch) -> Result<()> {
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
        for (buffer, size) in self.0.iter_mut().zip(needed.sizes()) {
            if buffer.as_ref().map_or(0, wgpu::Buffer::size) < size {
                *buffer = Some(engine.buffer("scratch", size, usage, false)?);
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, kind: ScratchKind) -> &wgpu::Buffer {
        self.0[kind as usize].as_ref().expect("a recording's need covers each of its steps")
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.iter().flatten().map(wgpu::Buffer::size).sum()
    }
}
