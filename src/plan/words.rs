//! A band's schedule as shaders read it. `shaders/common/band.wgsl` has the other side.

use bytemuck::{Pod, Zeroable};

/// One query row of one head. Indices count from the start of the region.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) item: u32,
    pub(crate) head: u32,
    pub(crate) row: u32,
    /// The low bits of the position. Differences of such positions are exact.
    pub(crate) position: u32,
}

/// Evenly spaced keys, all of whose steps have one mask.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Run {
    /// Counted from the start of the chunk.
    pub(crate) first_slot: u32,
    /// A run of none is one idle step, for a task that only takes lists.
    pub(crate) keys: u32,
    /// The word at which the mask starts. Bit `row * step_keys + key` says that a pair is visible.
    pub(crate) mask: u32,
    /// The log of the number of times that the keys are listed.
    pub(crate) log_count: f32,
}

/// A tile of rows, and the runs that it walks to leave one partial result for each row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Task {
    /// The word at which the tile's entries are listed.
    pub(crate) entries: u32,
    pub(crate) rows: u32,
    /// The quad of the first run.
    pub(crate) runs: u32,
    pub(crate) steps: u32,
    pub(crate) dilation: u32,
    /// A key's position less its slot.
    pub(crate) shift: u32,
    /// Which of its rows' partial results the task writes.
    pub(crate) part: u32,
    /// Whether it also adds those of its rows' listed keys that lie in its chunk. A tile's tasks
    /// that do so share one part: each adds to what that of the chunk before has left.
    pub(crate) takes_lists: u32,
}

/// Neighbouring entries of one item and head: the rows of a matrix product's tile.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Strip {
    pub(crate) first_entry: u32,
    pub(crate) rows: u32,
    /// The slots that hold keys.
    pub(crate) filled: u32,
    pub(crate) padding: u32,
}

/// What the staged kernel needs beside an entry.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StagedRow {
    /// The quad at which the row's pattern terms start: one float for each slot.
    pub(crate) terms: u32,
    /// A key's position less its slot, for the slots below `older_from`.
    pub(crate) shift: u32,
    /// The slots from here on hold a ring's previous lap.
    pub(crate) older_from: u32,
    pub(crate) padding: u32,
}

/// A growing array of quads.
#[derive(Debug, Default)]
pub(crate) struct Words(Vec<u32>);

impl Words {
    /// Appends `values`, padded to whole quads, and returns the quad at which they start.
    ///
    /// An index that wraps is never used: such a band is larger than any binding, and is cut.
    pub(crate) fn push<T: Pod>(&mut self, values: &[T]) -> u32 {
        let start = self.0.len() / 4;
        self.0.extend_from_slice(bytemuck::cast_slice(values));
        self.0.resize(self.0.len().next_multiple_of(4), 0);
        start as u32
    }

    /// As [`push`](Self::push), but returns the word at which the values start.
    pub(crate) fn push_words(&mut self, words: &[u32]) -> u32 {
        self.push(words).wrapping_mul(4)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
