//! Which pages of a pool hold each batch item's keys.

use std::ops::Range;
use std::sync::Arc;

use super::{Input, KEY_LENGTHS, MAX_LENGTH};
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PageTable {
    pub(crate) capacity: Capacity,
    pub(crate) lists: Arc<[PageList]>,
}

/// Of each item of a page table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capacity {
    Pages(usize),
    Keys(usize),
}

/// One item's pages in order, without those that hold only freed keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PageList {
    pub(crate) pages: Vec<u32>,
    /// The keys that a window has left behind.
    pub(crate) freed: Range<usize>,
}

impl PageTable {
    /// For a pool of so many pages, and items of these lengths.
    pub(super) fn check(&self, lengths: &[usize], pool: usize, page_size: usize) -> Result<()> {
        if self.lists.len() != lengths.len() {
            let expected = format!("a row for each of the {} items", lengths.len());
            return Err(Error::shape(Input::PageTable, expected, self.lists.len()));
        }
        for (item, (list, &length)) in self.lists.iter().zip(lengths).enumerate() {
            let Some(pages) = list.first(length, page_size) else {
                let expected = format!("no more keys than item {item} has pages for");
                return Err(Error::value(KEY_LENGTHS, expected, length));
            };
            if let Some(page) = pages.iter().find(|&&page| page as usize >= pool) {
                let found = format!("{} for item {item}", page.cast_signed());
                return Err(Error::value(Input::PageTable, format!("pages in 0..{pool}"), found));
            }
        }
        Ok(())
    }
}

impl Capacity {
    /// Past [`MAX_LENGTH`] it may be less than the truth.
    pub(crate) fn keys(self, page_size: usize) -> usize {
        match self {
            Self::Pages(pages) => pages.saturating_mul(page_size).min(2 * MAX_LENGTH),
            Self::Keys(keys) => keys,
        }
    }
}

impl PageList {
    /// The pages that hold only freed keys, counted from the item's first.
    pub(crate) fn gap(&self, page_size: usize) -> Range<usize> {
        let start = self.freed.start.div_ceil(page_size);
        start..start.max(self.freed.end / page_size)
    }

    /// How many of the list's pages the first `length` keys lie in.
    pub(crate) fn count(&self, length: usize, page_size: usize) -> usize {
        let (all, gap) = (length.div_ceil(page_size), self.gap(page_size));
        all - (all.clamp(gap.start, gap.end) - gap.start)
    }

    /// Those pages, if the list has them.
    pub(crate) fn first(&self, length: usize, page_size: usize) -> Option<&[u32]> {
        self.pages.get(..self.count(length, page_size))
    }

    /// The page of a key that has not been freed.
    pub(crate) fn page_of(&self, key: usize, page_size: usize) -> u32 {
        self.pages[self.count(key + 1, page_size) - 1]
    }
}
