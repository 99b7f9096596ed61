//! The order of a cache's writes on the host. Each is encoded once, after all earlier ones, or is
//! taken back.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, Weak};

use crate::error::{Error, Result};
use crate::runtime::{Outcome, Turn, lock};

/// A book of which slots each sequence has, in which writes can be taken back.
pub(super) trait Undoable: Debug + Send + 'static {
    /// What it needs to take a write back.
    type Undo: Debug + Send;

    /// All later writes have been taken back already.
    fn take_back(&mut self, write: u64, undo: Self::Undo, fate: Fate);

    /// The write will never be taken back.
    fn keep(&mut self, _: Self::Undo) {}
}

/// Why a write is taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// None of it was encoded.
    Dropped,
    /// Some of it was encoded, and the rest dropped.
    CutShort,
    /// Some layers were encoded and others never recorded, so the caller may think that it ran.
    Unfinished,
}

#[derive(Debug)]
pub(super) struct Journal<B: Undoable> {
    pub(super) book: B,
    latest: u64,
    /// The writes that are not wholly encoded, in order.
    open: Vec<OpenWrite<B::Undo>>,
    layers: Vec<LayerState>,
}

#[derive(Debug)]
struct OpenWrite<U> {
    number: u64,
    /// For each layer.
    stages: Vec<Stage>,
    undo: U,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Begun,
    Recorded,
    Taken,
    Encoded,
}

#[derive(Clone, Debug, Default)]
struct LayerState {
    /// The latest write of which any dispatch was encoded.
    encoded: u64,
    /// The recording that is being encoded, perhaps in slices.
    holder: Weak<()>,
}

/// One layer's share of a write. Dropped before it is encoded, it takes the whole write back.
#[derive(Debug)]
pub(super) struct Ticket<B: Undoable> {
    journal: Arc<Mutex<Journal<B>>>,
    write: u64,
    layer: usize,
}

/// The turn of commands that read a layer as one write leaves it.
#[derive(Debug)]
pub(super) struct ReadTurn<B: Undoable> {
    pub(super) journal: Arc<Mutex<Journal<B>>>,
    pub(super) write: u64,
    pub(super) layer: usize,
}

impl<B: Undoable> Journal<B> {
    pub(super) fn new(book: B, layers: usize) -> Self {
        Self { book, latest: 0, open: Vec::new(), layers: vec![LayerState::default(); layers] }
    }

    /// Starts a write. `change` gets its number, and leaves the book as it was on an error.
    pub(super) fn begin<R>(
        &mut self,
        change: impl FnOnce(&mut B, u64) -> Result<(R, B::Undo)>,
    ) -> Result<R> {
        if let Some(last) = self.open.pop_if(|last| last.stages.contains(&Stage::Begun)) {
            let fate = if last.is_touched() { Fate::Unfinished } else { Fate::Dropped };
            self.book.take_back(last.number, last.undo, fate);
        }
        let (number, stages) = (self.latest + 1, vec![Stage::Begun; self.layers.len()]);
        let (outcome, undo) = change(&mut self.book, number)?;
        self.open.push(OpenWrite { number, stages, undo });
        self.latest = number;
        Ok(outcome)
    }

    /// Takes back a write, if it is open, and all later ones, which may build on it.
    pub(super) fn take_back(&mut self, write: u64) {
        let Some(index) = self.index_of(write) else { return };
        let mut is_touched = false;
        for open in self.open.split_off(index).into_iter().rev() {
            is_touched |= open.is_touched();
            let fate = if is_touched { Fate::CutShort } else { Fate::Dropped };
            self.book.take_back(open.number, open.undo, fate);
        }
    }

    /// The write that some layer has yet to record. The next one ends it.
    pub(super) fn unfinished(&self) -> Option<u64> {
        self.open.last().filter(|last| last.stages.contains(&Stage::Begun)).map(|last| last.number)
    }

    pub(super) fn latest(&self) -> u64 {
        self.latest
    }

    /// The last write that a layer will have had, once all that is recorded has been encoded.
    pub(super) fn last_recorded(&self, layer: usize) -> u64 {
        self.last_from(Stage::Recorded, layer)
    }

    /// Whether a layer has yet to record its share of a write.
    pub(super) fn awaits(&self, write: u64, layer: usize) -> bool {
        self.index_of(write).is_some_and(|index| self.open[index].stages[layer] == Stage::Begun)
    }

    fn last_from(&self, stage: Stage, layer: usize) -> u64 {
        let open = self.open.iter().rfind(|open| open.stages[layer] >= stage);
        open.map_or(0, |open| open.number).max(self.layers[layer].encoded)
    }

    fn index_of(&self, write: u64) -> Option<usize> {
        self.open.binary_search_by_key(&write, |open| open.number).ok()
    }
}

impl<U> OpenWrite<U> {
    fn is_touched(&self) -> bool {
        self.stages.iter().any(|&stage| stage >= Stage::Taken)
    }
}

impl<B: Undoable> Ticket<B> {
    pub(super) fn new(shared: &Arc<Mutex<Journal<B>>>, write: u64, layer: usize) -> Self {
        let mut journal = lock(shared);
        if let Some(index) = journal.index_of(write) {
            journal.open[index].stages[layer] = Stage::Recorded;
        }
        Self { journal: shared.clone(), write, layer }
    }
}

impl<B: Undoable> Turn for Ticket<B> {
    fn take(&self, holder: &Arc<()>) -> Result<()> {
        let (mut journal, layer) = (lock(&self.journal), self.layer);
        let refuse = |found| Err(Error::order("the cache", "each step once, in order", found));
        let index = journal.index_of(self.write);
        let Some(index) = index.filter(|&at| journal.open[at].stages[layer] == Stage::Recorded)
        else {
            return refuse("one that has been encoded already, or taken back");
        };
        if journal.open[..index].iter().any(|earlier| earlier.stages[layer] < Stage::Taken) {
            return refuse("one before an earlier step or load has been encoded");
        }
        let own = &mut journal.layers[layer].holder;
        if own.upgrade().is_some_and(|other| !Arc::ptr_eq(&other, holder)) {
            return refuse("one between the slices of another recording");
        }
        *own = Arc::downgrade(holder);
        journal.open[index].stages[layer] = Stage::Taken;
        Ok(())
    }

    fn end(&self, outcome: Outcome) {
        let mut journal = lock(&self.journal);
        if outcome != Outcome::Unused {
            let encoded = &mut journal.layers[self.layer].encoded;
            *encoded = self.write.max(*encoded);
        }
        let Some(index) = journal.index_of(self.write) else { return };
        let stages = &mut journal.open[index].stages;
        match outcome {
            Outcome::Unused => stages[self.layer] = Stage::Recorded,
            Outcome::CutShort => journal.take_back(self.write),
            Outcome::Encoded => {
                stages[self.layer] = Stage::Encoded;
                if stages.iter().all(|&stage| stage == Stage::Encoded) {
                    let undo = journal.open.remove(index).undo;
                    journal.book.keep(undo);
                }
            }
        }
    }
}

impl<B: Undoable> Drop for Ticket<B> {
    fn drop(&mut self) {
        let mut journal = lock(&self.journal);
        let stage = journal.index_of(self.write).map(|at| journal.open[at].stages[self.layer]);
        if stage == Some(Stage::Recorded) {
            journal.take_back(self.write);
        }
    }
}

impl<B: Undoable> Turn for ReadTurn<B> {
    fn take(&self, holder: &Arc<()>) -> Result<()> {
        let mut journal = lock(&self.journal);
        let last = journal.last_from(Stage::Taken, self.layer);
        if last != self.write {
            let found = match last < self.write {
                true => "those of a step that has not been encoded",
                false => "those of an earlier step",
            };
            return Err(Error::order("the cache's inputs", "those of its latest step", found));
        }
        let own = &mut journal.layers[self.layer].holder;
        if own.strong_count() == 0 {
            *own = Arc::downgrade(holder);
        }
        Ok(())
    }
}
