//! Which pages each sequence has. It knows no device, and an error leaves it as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::pages::Pages;
use crate::error::{Error, Result};
use crate::ops::cache::history::LOST;
use crate::ops::cache::journal::{self, Fate};
use crate::ops::cache::{Mark, Provenance};
use crate::spec::{CacheShape, PageList, Paging};

/// Names one sequence of one `PagedCache`. After its removal, and in any other cache, it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sequence(u64);

/// A page, and a slot in it.
pub(super) type Slot = [usize; 2];

#[derive(Debug)]
pub(super) struct Book {
    pub(super) paging: Paging,
    most_sequences: usize,
    pub(super) longest: usize,
    pub(super) pages: Pages,
    streams: BTreeMap<Sequence, Stream>,
}

/// The keys of one sequence.
#[derive(Clone, Debug, Default)]
pub(super) struct Stream {
    pub(super) length: usize,
    pub(super) list: PageList,
    /// For each layer that is known.
    pub(super) provenance: Arc<Vec<Provenance>>,
    pub(super) is_loaded: bool,
}

/// What a write brings, which decides how it is taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Brings {
    /// New tokens. The caller has no output of theirs, so they can go.
    Tokens,
    /// Keys that the caller counts on. A sequence that lacks them is refused.
    KnownKeys,
}

impl Stream {
    /// The positions of the keys that have not been freed.
    pub(super) fn held(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        (0..self.list.freed.start).chain(self.list.freed.end..self.length)
    }
}

impl Book {
    pub(super) fn new(shape: &CacheShape, paging: Paging) -> Self {
        let (most_sequences, longest) = (shape.batch, shape.capacity);
        let (pages, streams) = (Pages::new(paging.pages), BTreeMap::new());
        Self { paging, most_sequences, longest, pages, streams }
    }

    pub(super) fn stream(&self, sequence: Sequence) -> Result<&Stream> {
        let unknown =
            || Error::value("sequence", "one that this cache has", "a removed or foreign one");
        self.streams.get(&sequence).ok_or_else(unknown)
    }

    pub(super) fn slot(&self, stream: &Stream, position: usize) -> Slot {
        let page_size = self.paging.page_size;
        [stream.list.page_of(position, page_size) as usize, position % page_size]
    }

    /// Refuses a sequence whose keys are known not to be on the device.
    pub(super) fn mark(&self, stream: &Stream) -> Result<Mark> {
        let write_of = |position| {
            let [page, slot] = self.slot(stream, position);
            (page, self.pages.write_of(page as u32, slot))
        };
        match stream.held().next_back().map(write_of) {
            None => Ok(Mark::EMPTY),
            Some((_, LOST)) => {
                let last = stream.held().rfind(|&position| write_of(position).1 != LOST);
                let found = format!(
                    "one that lacks those from {} on, since a layer or a recording was left out \
                     (truncate it to that length, or remove it)",
                    last.map_or(0, |last| last + 1)
                );
                Err(Error::order("sequence", "one whose keys every layer has", found))
            }
            Some((page, write)) => Ok(Mark::new(page, write)),
        }
    }

    /// A new sequence that shares the stream's pages.
    pub(super) fn add(&mut self, stream: Stream) -> Result<Sequence> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        if self.streams.len() == self.most_sequences {
            let expected = format!("at most {}, the batch of its shape", self.most_sequences);
            return Err(Error::limit("the cache's sequences", expected, "one more"));
        }
        let sequence = Sequence(NEXT.fetch_add(1, Relaxed));
        self.set(vec![(sequence, stream)]);
        Ok(sequence)
    }

    pub(super) fn remove(&mut self, sequence: Sequence) -> Result<()> {
        self.stream(sequence)?;
        self.pages.release(&self.streams.remove(&sequence).unwrap_or_default().list.pages);
        Ok(())
    }

    pub(super) fn reorder(&mut self, sequences: &[Sequence], parents: &[usize]) -> Result<()> {
        self.check_distinct(sequences)?;
        if parents.len() != sequences.len() {
            let expected = format!("one for each of the {} sequences", sequences.len());
            return Err(Error::shape("parents", expected, parents.len()));
        }
        let copy = |(&sequence, &parent): (&Sequence, &usize)| match sequences.get(parent) {
            Some(&parent) => Ok((sequence, self.stream(parent)?.clone())),
            None => {
                Err(Error::value("parents", format!("indices in 0..{}", parents.len()), parent))
            }
        };
        self.set(sequences.iter().zip(parents).map(copy).collect::<Result<_>>()?);
        Ok(())
    }

    pub(super) fn truncate(&mut self, sequence: Sequence, length: usize) -> Result<()> {
        let mut stream = self.stream(sequence)?.clone();
        if length >= stream.length {
            return Ok(());
        }
        if length == 0 {
            self.set(vec![(sequence, Stream::default())]);
            return Ok(());
        }
        let (freed, page_size) = (stream.list.freed.clone(), self.paging.page_size);
        let least = freed.end.saturating_add(self.paging.window.map_or(0, |window| window.left));
        if length <= freed.start {
            stream.list.freed = 0..0;
        } else if !freed.is_empty() && length < least {
            let expected = format!(
                "at most {} or at least {least}, since the window has freed the keys {freed:?} \
                 (Paging::drafts keeps more)",
                freed.start
            );
            return Err(Error::value("length", expected, length));
        }
        stream.length = length;
        stream.list.pages.truncate(stream.list.count(length, page_size));
        if let Some(last) =
            stream.list.pages.last_mut().filter(|_| !length.is_multiple_of(page_size))
        {
            *last = self.pages.oldest_copy(*last, length % page_size);
        }
        self.set(vec![(sequence, stream)]);
        Ok(())
    }

    /// Refuses a loaded sequence that another kind of layer made.
    pub(super) fn check_provenance(
        &self,
        sequences: &[Sequence],
        layer: usize,
        own: Provenance,
    ) -> Result<()> {
        for (index, sequence) in sequences.iter().enumerate() {
            let loaded = self.streams.get(sequence).filter(|own| own.is_loaded);
            if let Some(cause) = loaded.and_then(|saved| saved.provenance.get(layer)?.conflict(own))
            {
                let argument = format!("the loaded sequence at index {index} of the batch");
                let expected = format!("one that was saved under the {cause} of layer {layer}");
                return Err(Error::value(argument, expected, "one of another"));
            }
        }
        Ok(())
    }

    pub(super) fn note_provenance(
        &mut self,
        sequences: &[Sequence],
        layer: usize,
        own: Provenance,
    ) {
        for sequence in sequences {
            let Some(Stream { provenance, .. }) = self.streams.get_mut(sequence) else { continue };
            if provenance.get(layer) != Some(&own) {
                let all = Arc::make_mut(provenance);
                all.resize(self.paging.layers, Provenance::default());
                all[layer] = own;
            }
        }
    }

    /// Each sequence that has tokens of a write that is still open, with the position of their first.
    pub(super) fn tokens_of(&self, write: u64) -> Vec<(Sequence, usize)> {
        let first_token = |(&sequence, stream): (&Sequence, &Stream)| {
            let authors = stream.held().rev().map(|position| {
                let [page, slot] = self.slot(stream, position);
                (position, self.pages.author(page as u32, slot))
            });
            let recent = authors.take_while(|&(_, author)| author >= write);
            Some((sequence, recent.filter(|&(_, author)| author == write).last()?.0))
        };
        self.streams.iter().filter_map(first_token).collect()
    }

    pub(super) fn check_distinct(&self, sequences: &[Sequence]) -> Result<()> {
        let mut seen = BTreeSet::new();
        for (index, &sequence) in sequences.iter().enumerate() {
            self.stream(sequence)?;
            if !seen.insert(sequence) {
                let found = format!("one again at index {index}");
                return Err(Error::value("sequences", "each at most once", found));
            }
        }
        Ok(())
    }

    /// For a change of these sequences alone. If it fails, they are put back.
    pub(super) fn atomically<R>(
        &mut self,
        sequences: &[Sequence],
        change: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        let before = sequences.iter().map(|&own| Ok((own, self.stream(own)?.clone())));
        let before = before.collect::<Result<_>>()?;
        change(self).inspect_err(|_| self.set(before))
    }

    pub(super) fn set(&mut self, streams: Vec<(Sequence, Stream)>) {
        // A page that changes hands must not count as free in between.
        streams.iter().for_each(|(_, stream)| self.pages.hold(&stream.list.pages));
        for (sequence, stream) in streams {
            let old = self.streams.insert(sequence, stream).unwrap_or_default();
            self.pages.release(&old.list.pages);
        }
    }
}

impl journal::Undoable for Book {
    type Undo = Brings;

    fn take_back(&mut self, write: u64, brings: Brings, fate: Fate) {
        if brings == Brings::Tokens && fate != Fate::Unfinished {
            for (sequence, length) in self.tokens_of(write) {
                // Where a window has moved on since, the tokens stay, and count as lost.
                self.truncate(sequence, length).ok();
            }
        }
        self.pages.lose(write);
    }
}
