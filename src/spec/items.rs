//! What the host knows of each batch item: its rows, its length and its pages.

use std::ops::Range;
use std::sync::Arc;

use super::{Input, MAX_LENGTH, Shape};
use crate::error::{Error, Result};
use crate::tensor::{Extent, check_shape};

/// The most keys that a ring may have had. It leaves room to add a window to a position.
pub(crate) const MAX_STREAM: u64 = 1 << 60;
/// The names in case files and error messages.
pub(crate) const PADDED_LENGTHS: &str = "padded_lengths";
pub(crate) const QUERY_STARTS: &str = "query_starts";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Items {
    pub(crate) filled: Filled,
    /// In a ragged batch, where each item's rows start, and then where the last one's end.
    pub(crate) query_starts: Option<Arc<[usize]>>,
    pub(crate) page_table: Option<PageTable>,
}

/// Which slots of the key and value tensors hold keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Filled {
    #[default]
    All,
    /// The first so many, for each batch item.
    Prefix(Vec<usize>),
    /// The last `Lk` of so many, for each batch item, with key `j` in slot `j % Lk`.
    Ring(Vec<u64>),
    /// The first so many, for each batch item, which has only that many queries too.
    Padded(Vec<usize>),
}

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

impl Filled {
    pub(crate) fn is_cache(&self) -> bool {
        matches!(self, Self::Prefix(_) | Self::Ring(_))
    }

    pub(crate) fn is_padded(&self) -> bool {
        matches!(self, Self::Padded(_))
    }

    fn check(&self, shape: &Shape) -> Result<()> {
        let (items, longest, most) = match self {
            Self::All => return Ok(()),
            Self::Prefix(lengths) | Self::Padded(lengths) => {
                (lengths.len(), lengths.iter().max().map(|&n| n as u64), shape.keys as u64)
            }
            Self::Ring(lengths) => {
                let most = if shape.keys == 0 { 0 } else { MAX_STREAM };
                (lengths.len(), lengths.iter().max().copied(), most)
            }
        };
        let (name, bound) = if self.is_padded() {
            (PADDED_LENGTHS, "the number of tokens")
        } else {
            ("key_lengths", "the capacity")
        };
        check_shape(name, &[items], &[Extent::Exactly(shape.batch)])?;
        match longest {
            Some(length) if length > most => {
                Err(Error::value(name, format!("at most {bound}, {most}"), length))
            }
            _ => Ok(()),
        }
    }
}

impl Items {
    /// An item's rows in `q`.
    pub(crate) fn rows(&self, item: usize, shape: &Shape) -> Range<usize> {
        self.query_starts.as_ref().map_or(0..shape.queries, |starts| starts[item]..starts[item + 1])
    }

    /// The most rows of one item, in a ragged batch.
    pub(crate) fn most_rows(&self) -> Option<usize> {
        self.query_starts.as_ref()?.array_windows().map(|[start, end]| end - start).max()
    }

    pub(crate) fn freed(&self, item: usize) -> Range<usize> {
        self.page_table.as_ref().map_or(0..0, |table| table.lists[item].freed.clone())
    }

    /// The number of items, if the batch is ragged and `q` has so many rows.
    pub(crate) fn ragged_batch(&self, rows: usize) -> Result<Option<usize>> {
        let Some(starts) = &self.query_starts else { return Ok(None) };
        let found = match (starts.first(), starts.array_windows().find(|[start, end]| start > end))
        {
            (None, _) => "none".into(),
            (Some(first @ 1..), _) => format!("{first} first"),
            (_, Some([start, end])) => format!("{end} after {start}"),
            _ if starts.last() != Some(&rows) => format!("{} last", starts[starts.len() - 1]),
            _ => return Ok(Some(starts.len() - 1)),
        };
        Err(Error::value(
            QUERY_STARTS,
            format!("starts that ascend from 0 to the {rows} rows of q"),
            found,
        ))
    }

    /// `pool` is the number of pages in `k`, if it has pages.
    pub(crate) fn check(&self, shape: &Shape, pool: usize) -> Result<()> {
        self.filled.check(shape)?;
        let Some(page_size) = shape.page_size else { return Ok(()) };
        let Filled::Prefix(lengths) = &self.filled else {
            let found = if self.filled == Filled::All { "none" } else { "lengths of another kind" };
            return Err(Error::presence("key_lengths", "these beside a page_table", found));
        };
        let Some(PageTable { lists, .. }) = &self.page_table else { return Ok(()) };
        if lists.len() != shape.batch {
            let expected = format!("a row for each of the {} items", shape.batch);
            return Err(Error::shape(Input::PageTable, expected, lists.len()));
        }
        for (item, (list, &length)) in lists.iter().zip(lengths).enumerate() {
            let Some(pages) = list.first(length, page_size) else {
                let expected = format!("no more keys than item {item} has pages for");
                return Err(Error::value("key_lengths", expected, length));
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
