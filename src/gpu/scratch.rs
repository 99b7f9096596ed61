//! Device memory that a call uses between its dispatches.

use super::{Engine, wgpu};
use crate::Result;

/// The tensors that a layer keeps between its steps.
const LAYER_TENSORS: usize = 7;
const KINDS: usize = 3 + LAYER_TENSORS;

/// One scratch buffer. Attention's are those of [`Scratch`](crate::plan::Scratch).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScratchKind {
    State,
    Terms,
    Scores,
    Layer(usize),
}

impl ScratchKind {
    fn index(self) -> usize {
        match self {
            Self::State => 0,
            Self::Terms => 1,
            Self::Scores => 2,
            Self::Layer(tensor) => 3 + tensor,
        }
    }
}

/// The bytes that a recording needs of each kind.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ScratchSizes([u64; KINDS]);

impl ScratchSizes {
    pub(super) fn need(&mut self, kind: ScratchKind, bytes: u64) {
        self.0[kind.index()] = self.0[kind.index()].max(bytes);
    }

    pub(super) fn max(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index].max(other.0[index])))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct ScratchBuffers([Option<wgpu::Buffer>; KINDS]);

impl ScratchBuffers {
    /// Replaces the buffers that are too small. Commands that use the old ones keep them alive.
    pub(super) fn grow(&mut self, engine: &Engine, needed: ScratchSizes) -> Result<()> {
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
        for (buffer, size) in self.0.iter_mut().zip(needed.0) {
            if buffer.as_ref().map_or(0, wgpu::Buffer::size) < size {
                *buffer = Some(engine.buffer("scratch", size, usage, false)?);
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, kind: ScratchKind) -> &wgpu::Buffer {
        self.0[kind.index()].as_ref().expect("a recording's need covers each of its steps")
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.iter().flatten().map(wgpu::Buffer::size).sum()
    }
}
