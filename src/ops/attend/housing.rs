//! Where the schedules of a call's bands are kept.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::runtime::{Buffer, Runtime, Usage};

/// Small bands share buffers of about this size, since there may be thousands of them.
const BUFFER_BYTES: u64 = 1 << 20;
/// The most that a step's schedules may add to each pass. Larger ones get buffers.
const INLINE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) enum Home {
    /// Which of the buffers, and where in it.
    Buffer(usize, Range<u64>),
    Inline(Arc<[u8]>),
}

pub(super) struct Housing<'a> {
    runtime: &'a Runtime,
    buffers: Vec<Buffer>,
    /// What will fill the next buffer.
    pending: Vec<u8>,
    inline_room: usize,
    /// The schedules that a later band may have too.
    shared: HashMap<Vec<u8>, Home>,
}

impl<'a> Housing<'a> {
    /// A step's schedules go with its commands, as far as they fit.
    pub(super) fn new(runtime: &'a Runtime, is_step: bool) -> Self {
        let (buffers, pending, shared) = Default::default();
        Self {
            runtime,
            buffers,
            pending,
            inline_room: if is_step { INLINE_BYTES } else { 0 },
            shared,
        }
    }

    pub(super) fn house(&mut self, words: &[u8]) -> Result<Home> {
        if let Some(left) = self.inline_room.checked_sub(words.len()) {
            self.inline_room = left;
            return Ok(Home::Inline(words.into()));
        }
        let (limits, length) = (self.runtime.limits(), words.len() as u64);
        let most = BUFFER_BYTES.min(limits.buffer_bytes);
        let is_large = length > most / 4;
        let mut start = (self.pending.len() as u64).next_multiple_of(limits.alignment);
        if is_large || start + length > most {
            self.flush()?;
            start = 0;
        }
        if is_large {
            self.upload(words)?;
            return Ok(Home::Buffer(self.buffers.len() - 1, 0..length));
        }
        self.pending.resize(start as usize, 0);
        self.pending.extend_from_slice(words);
        Ok(Home::Buffer(self.buffers.len(), start..start + length))
    }

    /// For a schedule that no shader writes, and that the bands of other heads may have too.
    pub(super) fn share(&mut self, words: &[u8]) -> Result<Home> {
        if let Some(home) = self.shared.get(words) {
            return Ok(home.clone());
        }
        let home = self.house(words)?;
        self.shared.insert(words.into(), home.clone());
        Ok(home)
    }

    pub(super) fn finish(mut self) -> Result<Vec<Buffer>> {
        self.flush()?;
        Ok(self.buffers)
    }

    fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        if pending.is_empty() { Ok(()) } else { self.upload(&pending) }
    }

    fn upload(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffers.push(self.runtime.filled_buffer("schedule", Usage::Storage, bytes)?);
        Ok(())
    }
}
