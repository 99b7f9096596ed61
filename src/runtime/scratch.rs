//! Device memory that commands use between their dispatches.

use std::collections::BTreeMap;

use super::{Buffer, Runtime, lock};
use crate::error::Result;

/// Names a scratch buffer. The buffer is found only when commands are encoded, so that whole
/// recordings can share one, while slices have their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scratch(pub(crate) &'static str);

impl Scratch {
    /// For what one operation needs only while it runs, and so can share with all others.
    pub(crate) const WORK: Self = Self("work");
    /// For tensors that stand in for the application's while a plan is made, and need no memory.
    pub(crate) const UNBOUND: Self = Self("unbound");
}

/// The bytes that commands need of each buffer.
pub(super) type Sizes = BTreeMap<Scratch, u64>;

#[derive(Clone, Debug, Default)]
pub(super) struct Buffers(BTreeMap<Scratch, Buffer>);

impl Buffers {
    /// Replaces the buffers that are too small. Commands that use the old ones keep them alive.
    pub(super) fn grow(&mut self, runtime: &Runtime, needed: &Sizes) -> Result<()> {
        for (&scratch, &size) in needed {
            if self.0.get(&scratch).is_none_or(|buffer| buffer.size() < size) {
                self.0.insert(scratch, runtime.zeroed_buffer("scratch", size)?);
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, scratch: Scratch) -> &Buffer {
        &self.0[&scratch]
    }
}

impl Runtime {
    pub(crate) fn scratch_bytes(&self) -> u64 {
        lock(&self.shared.scratch).0.values().map(Buffer::size).sum()
    }

    pub(crate) fn release_scratch(&self) {
        *lock(&self.shared.scratch) = Buffers::default();
        *lock(&self.shared.words) = None;
    }
}
