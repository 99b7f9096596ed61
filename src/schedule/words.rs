//! A band's schedule as shaders read it. `shaders/band/` has the other side.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::TileShape;

/// One query row of one head. Indices are those of the whole call, but a stored head counts from its region's first.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub(super) item: u32,
    pub(super) head: u32,
    pub(super) row: u32,
    /// The low bits of the position. Differences of such positions are exact.
    pub(super) position: u32,
}

/// Evenly spaced keys, all of whose steps have one mask. Or else one step of gathered keys.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Run {
    /// The low bits of the first key's position, or the word at which gathered ones are listed.
    pub(super) first: u32,
    /// With [`GATHERED`](Self::GATHERED). A run of none is one idle step, for a task that walks no key.
    pub(super) keys: u32,
    /// The word at which the mask starts, or [`WHOLE`](Self::WHOLE).
    pub(super) mask: u32,
    /// The log of the number of times that the pattern names the keys.
    pub(super) log_count: f32,
}

impl Run {
    pub(super) const GATHERED: u32 = 1 << 31;
    /// Stands for the mask in which each of the tile's rows sees each key.
    pub(super) const WHOLE: u32 = 0;

    /// The bit that says whether a pair is visible. Those that one thread needs lie in one word.
    pub(super) fn mask_bit(tile: &TileShape, row: usize, key: usize) -> usize {
        let together = tile.mask_keys;
        (key / together * tile.rows + row) * together + key % together
    }

    pub(super) fn steps(&self, step_keys: usize) -> usize {
        ((self.keys & !Self::GATHERED) as usize).div_ceil(step_keys)
    }

    /// Removes the first steps, and returns them.
    pub(super) fn take_steps(&mut self, steps: usize, step_keys: usize, dilation: i64) -> Self {
        let keys =
            if steps < self.steps(step_keys) { (steps * step_keys) as u32 } else { self.keys };
        let taken = Self { keys, ..*self };
        self.first = self.first.wrapping_add(keys.wrapping_mul(dilation as u32));
        self.keys -= keys;
        taken
    }
}

/// One or more tasks of a tile, which walk its runs one after another. Each leaves one partial
/// result for each row. A series of several tasks has one run.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Series {
    /// The tasks of the series before it.
    pub(super) first_task: u32,
    /// The word at which the tile's entries are listed.
    pub(super) entries: u32,
    pub(super) rows: u32,
    /// The quad of the first run.
    pub(super) runs: u32,
    /// Of each task.
    pub(super) steps: u32,
    pub(super) dilation: u32,
    /// Which of its rows' partial results the first task writes. In the backward pass, its place
    /// among the tasks that leave sums, or [`DIRECT`](Self::DIRECT).
    pub(super) first_part: u32,
    /// Whether its one task also adds the rows' listed keys that lie in its chunk. A tile's tasks
    /// that do so share one part: each adds to what that of the chunk before has left.
    pub(super) takes_lists: u32,
}

impl Series {
    /// Marks a tile's only task, which writes the gradients itself.
    pub(super) const DIRECT: u32 = u32::MAX;
}

/// A growing array of quads.
#[derive(Debug, Default)]
pub(crate) struct Words(Vec<u32>);

impl Words {
    /// With room for so many words, since growing would copy a long call's entries.
    pub(super) fn with_capacity(words: usize) -> Self {
        Self(Vec::with_capacity(words))
    }

    /// Appends `values`, padded to whole quads, and returns the quad at which they start.
    ///
    /// An index that wraps is never used: such a band is larger than any binding, and is cut.
    pub(crate) fn push<T: Pod>(&mut self, values: &[T]) -> u32 {
        let start = self.0.len() / 4;
        self.0.extend_from_slice(bytemuck::cast_slice(values));
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        start as u32
    }

    /// Appends so many quads of zeros, and returns them.
    pub(crate) fn push_zeros(&mut self, quads: usize) -> Range<usize> {
        let start = self.0.len() / 4;
        self.0.resize(4 * (start + quads), 0);
        start..start + quads
    }

    /// As [`push`](Self::push), but returns the word at which the values start.
    pub(crate) fn push_words(&mut self, words: &[u32]) -> u32 {
        self.push(words).wrapping_mul(4)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
