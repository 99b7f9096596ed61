//! All that the host knows of one batch. It decides a call's schedule, and none of its shaders.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView1, s};

use super::{Filled, KEY_LENGTHS, KEY_STARTS, Lengths, PageTable, Shape};
use crate::error::{Error, Result};
use crate::tensor::Extent::{Exactly, OrOne};
use crate::tensor::check_shape;

/// The names in case files and error messages.
pub(crate) const SEGMENT_IDS: &str = "segment_ids";
pub(crate) const GLOBAL_MASK: &str = "global_mask";
pub(crate) const KEY_RANGE: &str = "key_range";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Batch {
    pub(crate) lengths: Lengths,
    pub(crate) page_table: Option<PageTable>,
    /// What a cache knows of each item of its ring, or nothing.
    pub(crate) ring_items: Vec<RingItem>,
    pub(crate) segment_ids: Option<Arc<Array2<i64>>>,
    pub(crate) global_mask: Option<Arc<Array2<bool>>>,
    pub(crate) key_range: Option<KeyRange>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingItem {
    /// The first key that it still has. Keys that were taken back may have overwritten others.
    pub(crate) oldest: i64,
    /// Rows before this position are padding, whose output has no meaning.
    pub(crate) first_query: Option<i64>,
}

/// The keys that a call attends to, among all those of a larger call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyRange {
    pub(crate) keys: Range<usize>,
    pub(crate) total: usize,
}

impl Batch {
    pub(crate) fn filled(&self) -> &Filled {
        &self.lengths.filled
    }

    /// An item's rows in `q`.
    pub(crate) fn rows(&self, item: usize, shape: &Shape) -> Range<usize> {
        let starts = self.lengths.query_starts.as_ref();
        starts.map_or(0..shape.queries, |starts| starts[item]..starts[item + 1])
    }

    /// The most rows of one item, if they are packed.
    pub(crate) fn most_rows(&self) -> Option<usize> {
        self.lengths.query_starts.as_ref()?.array_windows().map(|[start, end]| end - start).max()
    }

    pub(crate) fn freed(&self, item: usize) -> Range<usize> {
        self.page_table.as_ref().map_or(0..0, |table| table.lists[item].freed.clone())
    }

    /// The slots that the call attends to, of so many.
    pub(crate) fn attended_slots(&self, all: usize) -> Range<usize> {
        self.key_range.as_ref().map_or(0..all, |range| range.keys.clone())
    }

    /// The key that a tensor of so many slots starts with.
    pub(crate) fn first_key_of(&self, slots: usize) -> usize {
        let range = self.key_range.as_ref().filter(|range| range.keys.len() == slots);
        range.map_or(0, |range| range.keys.start)
    }

    /// Of ranges that cover the keys, exactly one counts the sinks.
    pub(crate) fn counts_sinks(&self) -> bool {
        self.key_range.as_ref().is_none_or(|range| range.keys.contains(&0) || range.total == 0)
    }

    pub(crate) fn global_flags(&self, item: usize) -> Option<ArrayView1<'_, bool>> {
        let mask = self.global_mask.as_ref()?;
        let flags = mask.row(item.checked_rem(mask.nrows())?);
        Some(self.filled().own_slots(item).map_or(flags, |slots| flags.slice_move(s![slots])))
    }

    /// The batch of one packed sequence, whose rows stay where they are among the others'.
    pub(crate) fn of_sequence(&self, slots: Range<usize>) -> Self {
        fn own<T: Clone>(
            all: &Option<Arc<Array2<T>>>,
            slots: &Range<usize>,
        ) -> Option<Arc<Array2<T>>> {
            all.as_ref().map(|all| all.slice(s![.., slots.clone()]).to_owned().into())
        }
        Self {
            lengths: Lengths {
                filled: Filled::All,
                query_starts: self.lengths.query_starts.clone(),
            },
            segment_ids: own(&self.segment_ids, &slots),
            global_mask: own(&self.global_mask, &slots),
            ..Self::default()
        }
    }

    /// `pool` is the number of pages in `k`, if it has pages.
    pub(crate) fn check(&self, shape: &Shape, pool: usize) -> Result<()> {
        self.filled().check(shape)?;
        let has_sequences = self.filled().key_starts().is_some();
        let items = if has_sequences { Exactly(1) } else { OrOne(shape.batch) };
        let by_key = [items, Exactly(shape.keys)];
        self.segment_ids
            .iter()
            .try_for_each(|ids| check_shape(SEGMENT_IDS, ids.shape(), &by_key))?;
        self.global_mask
            .iter()
            .try_for_each(|own| check_shape(GLOBAL_MASK, own.shape(), &by_key))?;
        if self.key_range.is_some() && matches!(self.filled(), Filled::Ring(_)) {
            return Err(Error::presence(KEY_RANGE, "none in a ring", "one"));
        }
        if has_sequences && (self.key_range.is_some() || shape.page_size.is_some()) {
            return Err(Error::presence(
                KEY_STARTS,
                "none beside pages or a range of keys",
                "some",
            ));
        }
        let Some(page_size) = shape.page_size else { return Ok(()) };
        let Filled::Prefix(lengths) = self.filled() else {
            let found = if *self.filled() == Filled::All { "none" } else { "another kind" };
            return Err(Error::presence(KEY_LENGTHS, "cached or packed ones beside pages", found));
        };
        self.page_table.iter().try_for_each(|table| table.check(lengths, pool, page_size))
    }
}

impl KeyRange {
    /// The keys of the whole call, where `k` has so many.
    pub(crate) fn total_for(&self, stored: usize, is_paged: bool) -> Result<usize> {
        let Self { keys, total } = self;
        if keys.start > keys.end || keys.end > *total {
            return Err(Error::value(
                KEY_RANGE,
                format!("a range within 0..{total}"),
                format!("{keys:?}"),
            ));
        }
        if stored != *total && (is_paged || stored != keys.len()) {
            let expected = format!("k with all {total} keys, or with no pages and only {keys:?}");
            return Err(Error::shape(KEY_RANGE, expected, format!("{stored} keys")));
        }
        Ok(*total)
    }
}
