//! Which writes have really run on the device. `shaders/ops/cache/ledger.wgsl` is the device's side.
//!
//! A pool's ledger has the number of the latest write, and that of the latest *sound* write to each
//! entry. A write is sound if no later one ran before it, and the key that it follows was soundly
//! written. So one look at the entry of a sequence's last key vouches for all its keys.

use crate::error::Result;
use crate::runtime::{Buffer, Params, Resource, Runtime};

/// The binding. It holds any scales of 8-bit keys and values too, which saves shaders another.
pub(crate) const NOTES: &str = "notes";

#[derive(Clone, Debug)]
pub(crate) struct Ledger {
    pub(super) notes: Buffer,
    pub(super) first_word: usize,
}

/// The entry of a sequence's last key, and the write that put it there. Numbers wrap on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    entry: u32,
    write: u32,
}

impl Mark {
    /// That of a sequence with no key.
    pub(crate) const EMPTY: Self = Self { entry: u32::MAX, write: 0 };

    pub(super) fn new(entry: usize, write: u64) -> Self {
        Self { entry: entry as u32, write: write as u32 }
    }

    pub(crate) fn words(self) -> [u32; 2] {
        [self.entry, self.write]
    }
}

impl Ledger {
    pub(super) fn words(entries: usize) -> usize {
        1 + entries
    }

    /// For a shader that acts as this write, or reads what it left.
    pub(crate) fn params(&self, write: u64) -> Params {
        Params::default().with("ledger", self.first_word).with("write_number", write)
    }

    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::whole(&self.notes)
    }

    /// Whether a sequence's keys are there, after all that has been submitted.
    pub(super) async fn vouches(&self, runtime: &Runtime, mark: Mark, latest: u64) -> Result<bool> {
        if mark == Mark::EMPTY || runtime.is_trusted {
            return Ok(true);
        }
        let (first, mut signed) = (4 * (self.first_word as u64 + 1 + u64::from(mark.entry)), 0_u32);
        let keep = |bytes: &[u8]| signed = bytemuck::pod_read_unaligned(&bytes[..4]);
        runtime.read(&self.notes, first..first + 4, keep).await?;
        Ok(signed.wrapping_sub(mark.write) <= (latest as u32).wrapping_sub(mark.write))
    }
}
