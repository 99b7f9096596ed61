//! The new tokens of several sequences, which each layer appends in turn.

use super::book::Brings;
use super::growth::Moves;
use super::mover::Route;
use super::{PagedCache, Sequence};
use crate::error::{Error, Result};
use crate::ops::Placement;
use crate::ops::cache::{Append, Holdings, LayerShare, Provenance};
use crate::runtime::{Commands, View};
use crate::spec::{Batch, Capacity, Inputs, Lengths, PageList, PageTable};

#[derive(Debug)]
pub(super) struct Step {
    append: Append,
    sequences: Vec<Sequence>,
    /// From shared pages to the copies that take the new keys.
    copies: Moves,
}

impl PagedCache {
    pub(crate) fn begin(&mut self, counts: &[(Sequence, usize)]) -> Result<()> {
        if counts.is_empty() {
            return Err(Error::value("sequences", "at least one", "none"));
        }
        let step = self.cache.journal().begin(|book, write| {
            let (before, copies) = book.grow_all(write, counts)?;
            let (mut placements, mut starts) = (Vec::new(), vec![0]);
            let (mut streams, mut marks) = (Vec::new(), Vec::new());
            for (&(sequence, count), follows) in counts.iter().zip(before) {
                let stream = book.stream(sequence)?;
                placements.extend((stream.length - count..stream.length).map(|position| {
                    let slot = Some(book.slot(stream, position));
                    Placement { position: position as i64, slot, follows }
                }));
                starts.push(placements.len());
                streams.push((stream.length, stream.list.clone()));
                marks.push(book.mark(stream)?);
            }
            let (rows, batch) = (placements.len(), self.batch(starts, streams));
            let sequences = counts.iter().map(|&(sequence, _)| sequence).collect();
            let append = Append { rows, placements, after: Holdings { write, batch, marks } };
            Ok((Step { append, sequences, copies }, Brings::Tokens))
        })?;
        self.step = Some(step);
        Ok(())
    }

    pub(crate) fn append(&mut self, layer: usize, k: &View, v: &View) -> Result<Commands> {
        self.record(layer, None, |cache, share| {
            share.pool.check_rows([k, v], [1, share.append.rows])?;
            cache.cache.store(share, [k, v])
        })
    }

    /// A layer's share of the step. `store` makes the commands that put the new keys in its pool.
    pub(crate) fn record(
        &mut self,
        layer: usize,
        provenance: Option<Provenance>,
        store: impl FnOnce(&Self, LayerShare<'_>) -> Result<Commands>,
    ) -> Result<Commands> {
        let (pool, Step { append, sequences, copies, .. }) = (self.pool(layer)?, self.step()?);
        if !self.cache.journal().awaits(append.after.write, layer) {
            let found =
                format!("{layer}, or a batch that was taken back (call begin for each step)");
            return Err(Error::value("layer", "one that has not appended this batch", found));
        }
        let own = provenance.unwrap_or_default();
        self.cache.journal().book.check_provenance(sequences, layer, own)?;
        let mut commands = Commands::new(&self.cache.runtime);
        for moves in copies.chunks(self.mover.most_slots()) {
            commands.append(self.mover.commands(
                pool,
                Route::Within { write: append.after.write },
                moves,
            )?);
        }
        let commands = store(self, self.cache.share(layer, append, commands))?;
        if let Some(own) = provenance {
            self.cache.journal().book.note_provenance(sequences, layer, own);
        }
        Ok(self.cache.ticketed(commands, append.after.write, layer))
    }

    pub(crate) fn inputs(&self, layer: usize, q: &View) -> Result<Inputs<View>> {
        let (_, Step { append, .. }) = (self.pool(layer)?, self.step()?);
        if self.cache.journal().last_recorded(layer) != append.after.write {
            return Err(Error::value("layer", "one that has appended this batch", layer));
        }
        Ok(self.cache.inputs(layer, q, append.after.clone()))
    }

    /// Inputs to plan with: those of the step if `q` has its rows, and else of one empty sequence.
    pub(crate) fn planned_inputs(&self, layer: usize, q: &View) -> Result<Inputs<View>> {
        let rows = q.layout().dims()[2];
        let batch = match &self.step {
            Some(Step { append, .. }) if append.rows == rows => append.after.batch.clone(),
            _ => self.batch(vec![0, rows], vec![Default::default()]),
        };
        Ok(self.pool(layer)?.inputs(q).with_batch(batch))
    }

    fn step(&self) -> Result<&Step> {
        let absent = || Error::presence("the cache's batch", "one, from begin", "none");
        self.step.as_ref().ok_or_else(absent)
    }

    fn batch(&self, starts: Vec<usize>, streams: Vec<(usize, PageList)>) -> Batch {
        let (lengths, lists): (Vec<_>, Vec<_>) = streams.into_iter().unzip();
        let capacity = Capacity::Keys(self.cache.shape.capacity);
        Batch {
            lengths: Lengths::packed(starts, lengths),
            page_table: Some(PageTable { capacity, lists: lists.into() }),
            ..Batch::default()
        }
    }
}
