//! A pool's pages on the host: which are free, and which writes filled the others.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::ops::cache::history::{History, LOST};

#[derive(Debug)]
pub(super) struct Pages {
    count: usize,
    /// Those that have ever been used, which are the first.
    used: Vec<Page>,
    /// Those of them that are free again.
    returned: BTreeSet<u32>,
}

#[derive(Clone, Debug, Default)]
struct Page {
    /// The sequences that have it.
    sharers: u32,
    /// The write that last took it from the free ones.
    taken_by: u64,
    is_lost: bool,
    history: History,
    original: Option<Original>,
}

/// The shared page that a page began as a copy of.
#[derive(Clone, Copy, Debug)]
struct Original {
    page: u32,
    taken_by: u64,
    /// Those that the copy has not overwritten since.
    slots: usize,
}

impl Pages {
    pub(super) fn new(count: usize) -> Self {
        Self { count, used: Vec::new(), returned: BTreeSet::new() }
    }

    pub(super) fn free_count(&self) -> usize {
        self.count - self.used.len() + self.returned.len()
    }

    /// They stay free until they are held.
    pub(super) fn next_free(&self, wanted: usize) -> Result<Vec<u32>> {
        let (count, free) = (self.count, self.free_count());
        if wanted > free {
            let found = format!("a need for at least {}", count - free + wanted);
            return Err(Error::limit("the cache's pool", format!("at most {count} pages"), found));
        }
        let unused = self.used.len() as u32..count as u32;
        Ok(self.returned.iter().copied().chain(unused).take(wanted).collect())
    }

    pub(super) fn is_shared(&self, page: u32) -> bool {
        self.used[page as usize].sharers > 1
    }

    pub(super) fn hold(&mut self, pages: &[u32]) {
        for &page in pages {
            if page as usize >= self.used.len() {
                self.used.resize(page as usize + 1, Page::default());
            }
            let sharers = &mut self.used[page as usize].sharers;
            *sharers += 1;
            if *sharers == 1 {
                self.returned.remove(&page);
            }
        }
    }

    pub(super) fn release(&mut self, pages: &[u32]) {
        for &page in pages {
            let sharers = &mut self.used[page as usize].sharers;
            *sharers -= 1;
            if *sharers == 0 {
                self.returned.insert(page);
            }
        }
    }

    /// A write takes a page that was free, perhaps as a copy of another's first slots.
    pub(super) fn renew(&mut self, page: u32, write: u64, copied: Option<(u32, usize)>) {
        let mut new = Page { taken_by: write, ..Page::default() };
        if let Some((page, slots)) = copied {
            let Page { taken_by, history, .. } = &self.used[page as usize];
            new.original = Some(Original { page, taken_by: *taken_by, slots });
            new.history = history.clone();
        }
        let own = &mut self.used[page as usize];
        *own = Page { sharers: own.sharers, ..new };
    }

    /// A write fills a page from a slot on.
    pub(super) fn fill(&mut self, page: u32, slot: usize, write: u64) {
        let Page { history, original, .. } = &mut self.used[page as usize];
        history.fill(slot as u64, write);
        original.iter_mut().for_each(|original| original.slots = original.slots.min(slot));
    }

    pub(super) fn lose(&mut self, write: u64) {
        for page in &mut self.used {
            page.history.lose(write);
            page.is_lost |= page.taken_by == write;
        }
    }

    /// The write that brought a slot's token.
    pub(super) fn author(&self, page: u32, slot: usize) -> u64 {
        self.used[page as usize].history.write_of(slot as u64)
    }

    /// The write that put it in this page, which is a later one if the page is a copy.
    pub(super) fn write_of(&self, page: u32, slot: usize) -> u64 {
        let Page { taken_by, is_lost, .. } = self.used[page as usize];
        if is_lost { LOST } else { self.author(page, slot).max(taken_by) }
    }

    /// The oldest page that still has the same first slots. A copy may never have reached the device.
    pub(super) fn oldest_copy(&self, page: u32, slots: usize) -> u32 {
        let original_of = |&copy: &u32| {
            let original = self.used[copy as usize].original?;
            let author = self.author(copy, slots - 1);
            let is_intact = author != LOST
                && slots <= original.slots
                && self.used[original.page as usize].taken_by == original.taken_by
                && self.author(original.page, slots - 1) == author;
            is_intact.then_some(original.page)
        };
        std::iter::successors(Some(page), original_of).last().unwrap_or(page)
    }
}
