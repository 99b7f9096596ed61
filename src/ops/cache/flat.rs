//! The cache in which each batch item has slots of its own.

use super::history::History;
use super::journal::{self, Fate};
use super::{Append, Cache, Holdings, LayerShare, Mark, Pool, PoolLayouts};
use crate::error::{Error, Result};
use crate::ops::{Context, Placement};
use crate::runtime::{Commands, Runtime, View};
use crate::spec::{
    Batch, CacheShape, Capacity, Inputs, Lengths, MAX_STREAM, PageList, PageTable, RingItem,
};
use crate::tensor::{Extent, check_shape, each_item};

#[derive(Debug)]
pub(crate) struct KvCache(Cache<FlatBook>);

#[derive(Debug)]
struct FlatBook {
    shape: CacheShape,
    /// For each item.
    held: Vec<Held>,
    histories: Vec<History>,
}

/// The positions of an item's keys. Only a ring loses its first ones.
#[derive(Clone, Copy, Debug, Default)]
struct Held {
    oldest: u64,
    length: u64,
    /// Where its own rows start, if the latest append had padding before them.
    first_query: Option<i64>,
}

impl KvCache {
    pub(crate) fn new(context: &Context, shape: CacheShape) -> Result<Self> {
        let layouts = PoolLayouts::new(&shape)?;
        layouts.check(&context.runtime)?;
        let (held, histories) =
            (vec![Held::default(); shape.batch], vec![History::default(); shape.batch]);
        Cache::new(&context.hardware()?, shape, layouts, 1, FlatBook { shape, held, histories })
            .map(Self)
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    pub(crate) fn shape(&self) -> CacheShape {
        self.0.shape
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pools[0]
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    pub(crate) fn lengths(&self) -> Vec<u64> {
        self.0.journal().book.held.iter().map(|held| held.length).collect()
    }

    /// The lengths that appending so many of `rows` rows would lead to.
    pub(crate) fn lengths_after(&self, rows: usize, counts: &[usize]) -> Result<Vec<u64>> {
        self.0.journal().book.lengths_after(rows, counts)
    }

    pub(crate) fn append_last(&mut self, k: &View, v: &View, counts: &[usize]) -> Result<Commands> {
        let rows = k.layout().dims()[2];
        self.pool().check_rows([k, v], [self.0.shape.batch, rows])?;
        self.record(rows, counts, |cache, share| cache.0.store(share, [k, v]))
    }

    /// Takes the last `counts` of each item's rows. `store` makes the commands that put them there.
    pub(crate) fn record(
        &mut self,
        rows: usize,
        counts: &[usize],
        store: impl FnOnce(&Self, LayerShare<'_>) -> Result<Commands>,
    ) -> Result<Commands> {
        let append = self.0.journal().begin(|book, write| book.grow(write, rows, counts))?;
        let (write, share) =
            (append.after.write, self.0.share(0, &append, Commands::new(self.runtime())));
        let commands = store(self, share).inspect_err(|_| self.0.journal().take_back(write));
        Ok(self.0.ticketed(commands?, write, 0))
    }

    pub(crate) fn truncate(&mut self, lengths: &[u64]) -> Result<()> {
        let (wanted, book) =
            (each_item("lengths", lengths, self.0.shape.batch)?, &mut self.0.journal().book);
        let truncated = |(item, held): (usize, &Held)| {
            if (1..=held.oldest).contains(&wanted(item)) && wanted(item) < held.length {
                let expected = format!(
                    "0 or more than {} for item {item}, whose ring has overwritten so many keys",
                    held.oldest
                );
                return Err(Error::value("lengths", expected, wanted(item)));
            }
            Ok(held.shortened(wanted(item)))
        };
        book.held = book.held.iter().enumerate().map(truncated).collect::<Result<_>>()?;
        Ok(())
    }

    pub(crate) fn reset(&mut self) {
        self.0.journal().book.held.fill(Held::default());
    }

    pub(crate) fn inputs(&self, q: &View) -> Inputs<View> {
        let journal = self.0.journal();
        self.0.inputs(0, q, journal.book.holdings(journal.last_recorded(0)))
    }

    /// For queries whose item `b` reads the cache's item `items[b]`. Each of those counts as one page.
    pub(crate) fn inputs_for(&self, q: &View, items: &[usize]) -> Result<Inputs<View>> {
        let CacheShape { batch, is_ring, .. } = self.0.shape;
        if is_ring {
            return Err(Error::presence("items", "a cache that is no ring", "a ring"));
        }
        check_shape("items", &[items.len()], &[Extent::Exactly(q.layout().dims()[0])])?;
        if let Some(item) = items.iter().find(|&&item| item >= batch) {
            return Err(Error::value("items", format!("indices below the cache's {batch}"), item));
        }
        let journal = self.0.journal();
        let all = journal.book.holdings(journal.last_recorded(0));
        let lengths = items.iter().map(|&item| journal.book.held[item].length as usize);
        let lists = items.iter().map(|&item| PageList { pages: vec![item as u32], freed: 0..0 });
        let page_table = Some(PageTable { capacity: Capacity::Pages(1), lists: lists.collect() });
        let batch = Batch { lengths: Lengths::cached(lengths), page_table, ..Batch::default() };
        let marks = items.iter().map(|&item| all.marks[item]).collect();
        Ok(self.0.inputs(0, q, Holdings { batch, marks, ..all }))
    }

    /// Inputs to plan with. What a ring holds now need not suit the planned number of queries.
    pub(crate) fn planned_inputs(&self, q: &View) -> Inputs<View> {
        self.pool().inputs(q).lengths(Lengths::cached(vec![0; self.0.shape.batch]))
    }
}

impl Held {
    fn shortened(self, most: u64) -> Self {
        let length = self.length.min(most);
        Self { oldest: self.oldest.min(length), length, first_query: None }
    }
}

impl FlatBook {
    fn lengths_after(&self, rows: usize, counts: &[usize]) -> Result<Vec<u64>> {
        let count = each_item("counts", counts, self.shape.batch)?;
        let most = if self.shape.is_ring { MAX_STREAM } else { self.shape.capacity as u64 };
        let after = |(item, held): (usize, &Held)| {
            let length = held.length.saturating_add(count(item) as u64);
            if count(item) > rows {
                Err(Error::value("counts", format!("at most the {rows} rows given"), count(item)))
            } else if length > most {
                let (expected, found) =
                    (format!("at most {most} keys"), format!("{length} for item {item}"));
                Err(Error::limit("the cache's capacity", expected, found))
            } else {
                Ok(length)
            }
        };
        self.held.iter().enumerate().map(after).collect()
    }

    fn grow(&mut self, write: u64, rows: usize, counts: &[usize]) -> Result<(Append, Vec<Held>)> {
        let (lengths, before) = (self.lengths_after(rows, counts)?, self.held.clone());
        let (capacity, mut placements) = (self.shape.capacity as u64, Vec::new());
        for (item, length) in lengths.into_iter().enumerate() {
            let (follows, count) = (self.mark(item), length - before[item].length);
            placements.extend((1..=rows as u64).rev().map(|from_end| {
                let position = length.wrapping_sub(from_end);
                // A ring keeps only the last of many rows.
                let is_kept = from_end <= capacity.min(count);
                let slot = is_kept.then_some([item, (position % capacity) as usize]);
                Placement { position: position as i64, slot, follows }
            }));
            let oldest = before[item].oldest.max(length.saturating_sub(capacity));
            let first_query = (count < rows as u64).then_some(before[item].length as i64);
            self.held[item] = Held { oldest, length, first_query };
            if count > 0 {
                self.histories[item].fill(before[item].length, write);
            }
        }
        Ok((Append { rows, placements, after: self.holdings(write) }, before))
    }

    fn mark(&self, item: usize) -> Mark {
        match self.held[item] {
            Held { oldest, length, .. } if oldest == length => Mark::EMPTY,
            Held { length, .. } => Mark::new(item, self.histories[item].write_of(length - 1)),
        }
    }

    fn holdings(&self, write: u64) -> Holdings {
        let marks = (0..self.shape.batch).map(|item| self.mark(item)).collect();
        Holdings { write, batch: self.batch(), marks }
    }

    fn batch(&self) -> Batch {
        let lengths = self.held.iter().map(|held| held.length);
        if self.shape.is_ring {
            let ring_items = self.held.iter().map(|&Held { oldest, first_query, .. }| RingItem {
                oldest: oldest as i64,
                first_query,
            });
            Batch {
                lengths: Lengths::ring(lengths),
                ring_items: ring_items.collect(),
                ..Batch::default()
            }
        } else {
            let lengths = Lengths::cached(lengths.map(|length| length as usize));
            Batch { lengths, ..Batch::default() }
        }
    }
}

impl journal::Undoable for FlatBook {
    type Undo = Vec<Held>;

    fn take_back(&mut self, _: u64, before: Vec<Held>, fate: Fate) {
        for (held, before) in self.held.iter_mut().zip(before) {
            let oldest = if fate == Fate::Dropped { before.oldest } else { held.oldest };
            *held = Held { oldest: oldest.max(before.oldest), ..*held }.shortened(before.length);
        }
    }

    fn keep(&mut self, before: Vec<Held>) {
        for ((history, held), before) in self.histories.iter_mut().zip(&self.held).zip(before) {
            // An item that was emptied since has a new history.
            history.forget_before(before.oldest.min(held.oldest));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::cache::journal::Undoable;

    #[test]
    fn a_ring_counts_past_32_bits_and_takes_a_write_back() {
        const FAR: u64 = (1 << 50) + 7;
        let (shape, mut history) = (CacheShape::new(1, 1, 5, 4).ring(true), History::default());
        history.fill(0, 1);
        let held = vec![Held { oldest: FAR - 5, length: FAR, first_query: None }];
        let mut book = FlatBook { shape, held, histories: vec![history] };
        let before = book.batch();

        let (append, undo) = book.grow(2, 2, &[2]).unwrap();
        for (placement, position) in append.placements.iter().zip([FAR, FAR + 1]) {
            assert_eq!(placement.position, position as i64);
            assert_eq!(placement.slot, Some([0, (position % 5) as usize]));
            assert_eq!(placement.follows, Mark::new(0, 1));
        }
        assert_eq!((book.held[0].oldest, book.mark(0)), (FAR - 3, Mark::new(0, 2)));
        book.take_back(2, undo, Fate::Dropped);
        assert_eq!((book.batch(), book.mark(0)), (before, Mark::new(0, 1)));
    }
}
