//! Which write filled each place of a page, or of a flat cache's item.

use std::collections::VecDeque;

/// Stands for a write that is known not to have run.
pub(super) const LOST: u64 = u64::MAX;

/// The first place of each write, ascending, with its number.
#[derive(Clone, Debug, Default)]
pub(super) struct History(VecDeque<(u64, u64)>);

impl History {
    /// The places from `first` on are now this write's.
    pub(super) fn fill(&mut self, first: u64, write: u64) {
        self.0.truncate(self.0.partition_point(|&(start, _)| start < first));
        self.0.push_back((first, write));
    }

    pub(super) fn write_of(&self, place: u64) -> u64 {
        self.index_of(place).map_or(LOST, |index| self.0[index].1)
    }

    pub(super) fn lose(&mut self, write: u64) {
        self.0.iter_mut().filter(|(_, own)| *own == write).for_each(|(_, own)| *own = LOST);
    }

    /// Keeps a ring's history as short as the ring.
    pub(super) fn forget_before(&mut self, place: u64) {
        self.0.drain(..self.index_of(place).unwrap_or(0));
    }

    fn index_of(&self, place: u64) -> Option<usize> {
        self.0.partition_point(|&(start, _)| start <= place).checked_sub(1)
    }
}
