//! Where the queries stand, and which slots hold which keys.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView4, s};

use super::operand::broadcast;
use crate::error::{Error, Result};
use crate::spec::{Arrays, Attention, Batch, Filled, Input, MAX_LENGTH, Part, Shape};

/// The keys that each batch item has had. A ring has lost all but the last `Lk` of them.
pub(super) struct Stream<'a> {
    pub(super) batch: &'a Batch,
    /// The key that `k` and `v` start with.
    first_stored: usize,
    query_offset: Option<i64>,
    queries: usize,
    capacity: i64,
    extent: i64,
    heads: usize,
    selected: Option<ArrayView4<'a, i64>>,
}

#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) position: i64,
    /// The key's index in `k`, `v`, `key_mask`, `bias` and the weights.
    pub(super) slot: usize,
    /// Its row in `k` and `v`.
    pub(super) row: usize,
}

impl<'a> Stream<'a> {
    pub(super) fn new(attention: &Attention, arrays: &'a Arrays, shape: &Shape) -> Result<Self> {
        let (batch, capacity) = (&arrays.batch, shape.keys as i64);
        let filled = batch.filled();
        let extent = match filled {
            Filled::Ring(lengths) => lengths.iter().fold(capacity, |most, &n| most.max(n as i64)),
            _ => capacity,
        };
        if extent > capacity {
            check_wrapped(attention, batch, extent)?;
        }
        let query_offset = if filled.is_padded() { Some(0) } else { attention.query_offset };
        let stored = arrays.required(Input::K).layout(Input::K)?.dims()[2];
        let first_stored = if shape.page_size.is_some() { 0 } else { batch.first_key_of(stored) };
        let (Shape { queries, heads, .. }, selected) = (*shape, arrays.selected_lists());
        Ok(Self { batch, first_stored, query_offset, queries, capacity, extent, heads, selected })
    }

    /// One of the lists of a selected part.
    pub(super) fn list(
        &self,
        item: usize,
        head: usize,
        list: usize,
    ) -> Option<ArrayView1<'a, i64>> {
        let all = self.selected?;
        let ([item], group) = (broadcast(all.shape(), [item]), head / (self.heads / all.dim().1));
        Some(all.slice_move(s![item, group, list, ..]))
    }

    /// An item's rows in `q`.
    pub(super) fn rows(&self, item: usize) -> Range<usize> {
        match &self.batch.lengths.query_starts {
            Some(starts) => starts[item]..starts[item + 1],
            None => 0..self.queries,
        }
    }

    pub(super) fn position(&self, item: usize, row: usize) -> i64 {
        let rows = self.rows(item);
        (row - rows.start) as i64
            + self.query_offset.unwrap_or(self.stored(item).end - rows.len() as i64)
    }

    /// The keys whose pages a cache has freed.
    pub(super) fn freed(&self, item: usize) -> Range<i64> {
        let freed = self.batch.freed(item);
        freed.start as i64..freed.end as i64
    }

    pub(super) fn is_padding(&self, item: usize, row: usize) -> bool {
        matches!(self.batch.filled(), Filled::Padded(lengths) if row >= lengths[item])
    }

    /// The positions of the keys that the tensors hold.
    pub(super) fn stored(&self, item: usize) -> Range<i64> {
        let length = match self.batch.filled() {
            Filled::All => self.capacity,
            Filled::Prefix(lengths) | Filled::Padded(lengths) => lengths[item] as i64,
            Filled::Ring(lengths) => lengths[item] as i64,
            Filled::Sequences(starts) => (starts[item + 1] - starts[item]) as i64,
        };
        (length - self.capacity).max(0)..length
    }

    /// One past the last position that an item's call has room for. Random keys are drawn below it.
    pub(super) fn extent(&self, item: usize) -> i64 {
        self.batch.filled().own_slots(item).map_or(self.extent, |slots| slots.len() as i64)
    }

    pub(super) fn key(&self, item: usize, position: i64) -> Key {
        let first = self.batch.filled().own_slots(item).map_or(0, |slots| slots.start);
        let slot = if position < self.capacity { position } else { position % self.capacity };
        let slot = first + slot as usize;
        Key { position, slot, row: slot.wrapping_sub(self.first_stored) }
    }
}

/// Refuses what has no meaning, or no end, on a ring that has lost keys.
fn check_wrapped(attention: &Attention, batch: &Batch, length: i64) -> Result<()> {
    let by_position = |name| {
        let expected = "a ring that has overwritten no key";
        Err(Error::value(name, expected, format!("a stream of {length} keys")))
    };
    if batch.segment_ids.is_some() {
        return by_position("segment_ids");
    }
    attention.pattern.parts.iter().try_for_each(|part| match part {
        Part::GlobalMask => by_position("global_mask"),
        Part::Blocks { .. } => by_position("block_mask"),
        Part::Mask(_) => by_position("mask"),
        Part::Random { .. } | Part::Predicate(_) if length > MAX_LENGTH as i64 => {
            let expected = format!("at most {MAX_LENGTH} where the reference must try every key");
            Err(Error::limit("key_lengths", expected, length))
        }
        _ => Ok(()),
    })
}
