//! The new tokens of several sequences, which each layer appends in turn.

use super::book::{Book, Slot};
use super::mover::Route;
use super::{PagedCache, Sequence};
use crate::error::{Error, Result};
use crate::ops::{Placement, Pool};
use crate::runtime::{Commands, View};
use crate::spec::{Capacity, Filled, Inputs, Items, PageList, PageTable};

#[derive(Debug)]
pub(super) struct Batch {
    /// What abandoning it returns to.
    before: Book,
    items: Items,
    rows: Vec<Placement>,
    /// From shared pages to the copies that take the new keys.
    moves: Vec<[Slot; 2]>,
    is_appended: Vec<bool>,
}

/// What one layer must do for the batch.
pub(crate) struct LayerShare<'a> {
    pub(crate) pool: &'a Pool,
    pub(crate) rows: &'a [Placement],
    /// These come before the new keys.
    pub(crate) copies: Commands,
}

impl PagedCache {
    pub(crate) fn begin(&mut self, counts: &[(Sequence, usize)]) -> Result<()> {
        if counts.is_empty() {
            return Err(Error::value("sequences", "at least one", "none"));
        }
        let mut before = self.settled()?.clone();
        before.check_distinct(counts.iter().map(|&(sequence, _)| sequence))?;
        counts.iter().try_for_each(|&(sequence, _)| before.slide_window(sequence))?;

        // The longest sharer of a page keeps it, so no key of `before` is overwritten.
        let mut shortest_first = counts.to_vec();
        shortest_first.sort_by_key(|&(own, _)| before.stream(own).map_or(0, |own| own.length));
        let (mut book, mut moves) = (before.clone(), Vec::new());
        for (sequence, count) in shortest_first {
            book.grow(sequence, count, &mut moves)?;
        }
        let (mut rows, mut starts, mut streams) = (Vec::new(), vec![0], Vec::new());
        for &(sequence, count) in counts {
            let stream = book.stream(sequence)?;
            rows.extend((stream.length - count..stream.length).map(|position| Placement {
                position: position as i64,
                slot: Some(book.slot(stream, position)),
            }));
            starts.push(rows.len());
            streams.push((stream.length, stream.list.clone()));
        }
        let (items, is_appended) = (self.items(starts, streams), vec![false; self.pools.len()]);
        (self.book, self.batch) = (book, Some(Batch { before, items, rows, moves, is_appended }));
        Ok(())
    }

    pub(crate) fn abandon(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.book = batch.before;
        }
    }

    pub(crate) fn append(&mut self, layer: usize, k: &View, v: &View) -> Result<Commands> {
        let LayerShare { pool, rows, copies } = self.share(layer)?;
        pool.check_rows([k, v], [1, rows.len()])?;
        let stores = self.appender.commands(pool, [k, v], |_, row| rows[row])?;
        self.mark_appended(layer);
        Ok(copies.then(stores))
    }

    /// For a layer that has not appended the batch yet.
    pub(crate) fn share(&self, layer: usize) -> Result<LayerShare<'_>> {
        let (pool, batch) = (self.pool(layer)?, self.batch()?);
        if batch.is_appended[layer] {
            let expected = "one that has not appended this batch (call begin for each step)";
            return Err(Error::value("layer", expected, layer));
        }
        let mut copies = Commands::new(&self.runtime);
        for moves in batch.moves.chunks(self.mover.most_slots()) {
            copies.append(self.mover.commands(pool, Route::Within, moves)?);
        }
        Ok(LayerShare { pool, rows: &batch.rows, copies })
    }

    pub(crate) fn mark_appended(&mut self, layer: usize) {
        self.batch.iter_mut().for_each(|batch| batch.is_appended[layer] = true);
    }

    pub(crate) fn inputs(&self, layer: usize, q: &View) -> Result<Inputs<View>> {
        let (pool, batch) = (self.pool(layer)?, self.batch()?);
        if !batch.is_appended[layer] {
            return Err(Error::value("layer", "one that has appended this batch", layer));
        }
        Ok(pool.inputs(q).with_items(batch.items.clone()))
    }

    /// Inputs to plan with: those of the batch if `q` has its rows, and else of one empty sequence.
    pub(crate) fn planned_inputs(&self, layer: usize, q: &View) -> Result<Inputs<View>> {
        let rows = q.layout().dims()[2];
        let items = match &self.batch {
            Some(batch) if batch.rows.len() == rows => batch.items.clone(),
            _ => self.items(vec![0, rows], vec![Default::default()]),
        };
        Ok(self.pool(layer)?.inputs(q).with_items(items))
    }

    /// The book, unless it lists keys that some layer does not have yet.
    pub(super) fn settled(&self) -> Result<&Book> {
        let layers = self.batch.iter().flat_map(|batch| &batch.is_appended);
        match layers.into_iter().position(|is_appended| !is_appended) {
            None => Ok(&self.book),
            Some(layer) => Err(Error::presence(
                "the cache's batch",
                "one that every layer has appended, or a call of abandon",
                format!("one that layer {layer} has not"),
            )),
        }
    }

    fn batch(&self) -> Result<&Batch> {
        let absent = || Error::presence("the cache's batch", "one, from begin", "none");
        self.batch.as_ref().ok_or_else(absent)
    }

    fn items(&self, starts: Vec<usize>, streams: Vec<(usize, PageList)>) -> Items {
        let (lengths, lists): (_, Vec<_>) = streams.into_iter().unzip();
        let capacity = Capacity::Keys(self.shape.capacity);
        Items {
            filled: Filled::Prefix(lengths),
            query_starts: Some(starts.into()),
            page_table: Some(PageTable { capacity, lists: lists.into() }),
        }
    }
}
