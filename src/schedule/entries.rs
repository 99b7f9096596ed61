//! A band's entries: one for each query row of each head.

use super::words::Entry;

/// The heads of a group often follow each other on one row. Only the first is then stored.
#[derive(Debug)]
pub(super) struct Entries {
    /// Their heads count from `first_head`, so that regions of other heads can have the same schedule.
    pub(super) stored: Vec<Entry>,
    pub(super) first_head: usize,
    /// The entries that each stored one stands for.
    pub(super) alike: usize,
}

impl Entries {
    pub(super) fn len(&self) -> usize {
        self.stored.len() * self.alike
    }

    pub(super) fn get(&self, entry: usize) -> Entry {
        let first = self.stored[entry / self.alike];
        Entry { head: first.head + (self.first_head + entry % self.alike) as u32, ..first }
    }
}
