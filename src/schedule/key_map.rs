//! Where each key lives. Schedules speak of positions, and only this turns them into slots.
//!
//! `shaders/band/key_map.wgsl` is the device's side.

use std::ops::Range;

use super::Words;
use crate::spec::{Batch, Filled};

#[derive(Clone, Debug)]
pub(crate) struct KeyMap {
    /// The slots of each batch item. Key `j` is in slot `j % capacity`.
    capacity: i64,
    pub(super) batch: Batch,
    /// For one packed sequence: the slot of its first key, and the slots of all sequences.
    sequence: Option<(usize, usize)>,
    /// One past the last position of any item's slots.
    pub(crate) end: i64,
}

/// Where a key is among the chunks of slots that are bound one at a time.
pub(super) struct Place {
    pub(super) chunk: usize,
    /// The positions from the key's own on that lie in neighbouring slots of this chunk.
    pub(super) room: i64,
}

impl KeyMap {
    pub(super) fn new(capacity: usize, batch: &Batch) -> Self {
        let longest = match batch.filled() {
            Filled::Ring(lengths) => lengths.iter().max().map_or(0, |&length| length as i64),
            _ => 0,
        };
        let capacity = capacity as i64;
        Self { capacity, batch: batch.clone(), sequence: None, end: longest.max(capacity) }
    }

    /// For a packed sequence that starts at one of `all` slots.
    pub(super) fn starting_at(self, first_slot: usize, all: usize) -> Self {
        Self { sequence: Some((first_slot, all)), ..self }
    }

    pub(crate) fn has_sequences(&self) -> bool {
        self.batch.filled().key_starts().is_some()
    }

    pub(super) fn first_slot(&self) -> usize {
        self.sequence.map_or(0, |(first, _)| first)
    }

    /// Whether some key's slot differs from its position.
    pub(super) fn has_wrapped(&self) -> bool {
        self.end > self.capacity
    }

    /// The positions that a batch item's slots stand for.
    pub(crate) fn held(&self, item: usize) -> Range<i64> {
        let length = match self.batch.filled() {
            Filled::All => self.capacity,
            Filled::Prefix(lengths) | Filled::Padded(lengths) => lengths[item] as i64,
            Filled::Ring(lengths) => lengths[item] as i64,
            Filled::Sequences(starts) => (starts[item + 1] - starts[item]) as i64,
        };
        (length - self.capacity).max(0)..length
    }

    /// The first of those that no later key has overwritten.
    pub(super) fn oldest(&self, item: usize) -> i64 {
        self.batch.ring_items.get(item).map_or(self.held(item).start, |own| own.oldest)
    }

    pub(super) fn attended_slots(&self) -> Range<usize> {
        self.batch.attended_slots(self.sequence.map_or(self.capacity as usize, |(_, all)| all))
    }

    /// Where an item's rows end, unless the call has a query offset.
    pub(super) fn end_of_rows(&self, item: usize) -> i64 {
        if self.batch.filled().is_padded() { self.capacity } else { self.held(item).end }
    }

    /// Whether a row is past its item's length in a padded batch, or before its own rows in a ring.
    pub(super) fn is_padding(&self, item: usize, position: i64) -> bool {
        let first_query = self.batch.ring_items.get(item).and_then(|own| own.first_query);
        (self.batch.filled().is_padded() && position >= self.held(item).end)
            || first_query.is_some_and(|first| position < first)
    }

    pub(super) fn varies_by_item(&self, items: usize) -> bool {
        let keys = |item: usize| (self.held(item), self.batch.ring_items.get(item));
        *self.batch.filled() != Filled::All && (1..items).any(|item| keys(item) != keys(0))
    }

    pub(super) fn slot(&self, position: i64) -> usize {
        self.first_slot() + (position % self.capacity) as usize
    }

    pub(super) fn place(&self, position: i64, chunk_length: usize) -> Place {
        let attended = self.attended_slots();
        let slot = self.slot(position) - attended.start;
        let room = (chunk_length - slot % chunk_length).min(attended.len() - slot);
        Place { chunk: slot / chunk_length, room: room as i64 }
    }

    /// Writes where these items' keys lie in a pool, and returns the quad that starts it.
    pub(super) fn write_pages(
        &self,
        items: Range<usize>,
        page_size: usize,
        words: &mut Words,
    ) -> u32 {
        let lists = items.map(|item| {
            let (length, freed) = (self.held(item).end as usize, self.batch.freed(item));
            let (first, count) = match &self.batch.page_table {
                Some(table) => {
                    let pages = table.lists[item].first(length, page_size).unwrap_or_default();
                    (words.push_words(pages) as usize, pages.len())
                }
                None => (item * (self.capacity as usize / page_size), length.div_ceil(page_size)),
            };
            [first, count, freed.start, freed.end].map(|number| number as u32)
        });
        let lists: Vec<_> = lists.collect();
        words.push(&lists)
    }

    /// What shaders need to find an item's keys, and where its row 0 stands among them.
    pub(super) fn words(&self, item: usize, first_position: i64) -> [u32; 4] {
        let held = self.held(item);
        let oldest_slot = held.start.checked_rem(self.capacity).unwrap_or(0);
        let first = self.first_slot() as i64;
        [
            held.start - oldest_slot - first,
            oldest_slot,
            first + held.end - held.start,
            first_position,
        ]
        .map(|number| number as u32)
    }
}
