//! Which pages each sequence has. It knows no device, and an error may leave it half changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};
use crate::spec::{CacheShape, PageList, Paging};

/// Names one sequence of one `PagedCache`. After its removal, and in any other cache, it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sequence(u64);

/// A page, and a slot in it.
pub(super) type Slot = [usize; 2];

#[derive(Clone, Debug)]
pub(super) struct Book {
    paging: Paging,
    most_sequences: usize,
    longest: usize,
    /// For each page, the sequences that have it.
    sharers: Vec<u32>,
    free: Vec<u32>,
    streams: BTreeMap<Sequence, Stream>,
}

/// The keys of one sequence.
#[derive(Clone, Debug, Default)]
pub(super) struct Stream {
    pub(super) length: usize,
    pub(super) list: PageList,
}

impl Stream {
    /// The positions of the keys that have not been freed.
    pub(super) fn held(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.list.freed.start).chain(self.list.freed.end..self.length)
    }
}

impl Book {
    pub(super) fn new(shape: &CacheShape, paging: Paging) -> Self {
        Self {
            paging,
            most_sequences: shape.batch,
            longest: shape.capacity,
            sharers: vec![0; paging.pages],
            free: (0..paging.pages as u32).rev().collect(),
            streams: BTreeMap::new(),
        }
    }

    pub(super) fn free_pages(&self) -> usize {
        self.free.len()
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

    /// A new sequence that shares the stream's pages.
    pub(super) fn add(&mut self, stream: Stream) -> Result<Sequence> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        if self.streams.len() == self.most_sequences {
            let expected = format!("at most {}, the batch of its shape", self.most_sequences);
            return Err(Error::limit("the cache's sequences", expected, "one more"));
        }
        let sequence = Sequence(NEXT.fetch_add(1, Relaxed));
        self.set(sequence, stream);
        Ok(sequence)
    }

    /// A new sequence with pages of its own for all keys but the freed ones.
    pub(super) fn add_filled(&mut self, length: usize, freed: Range<usize>) -> Result<Sequence> {
        let mut stream = Stream { length: 0, list: PageList { pages: Vec::new(), freed } };
        self.lengthen(&mut stream, length)?;
        self.add(stream)
    }

    pub(super) fn remove(&mut self, sequence: Sequence) -> Result<()> {
        self.stream(sequence)?;
        self.set(sequence, Stream::default());
        self.streams.remove(&sequence);
        Ok(())
    }

    pub(super) fn reorder(&mut self, sequences: &[Sequence], parents: &[usize]) -> Result<()> {
        self.check_distinct(sequences.iter().copied())?;
        if parents.len() != sequences.len() {
            let expected = format!("one for each of the {} sequences", sequences.len());
            return Err(Error::shape("parents", expected, parents.len()));
        }
        let copy = |&parent: &usize| match sequences.get(parent) {
            Some(&sequence) => self.stream(sequence).cloned(),
            None => {
                Err(Error::value("parents", format!("indices in 0..{}", parents.len()), parent))
            }
        };
        let streams: Vec<_> = parents.iter().map(copy).collect::<Result<_>>()?;
        // A page that changes hands must not count as free in between.
        streams.iter().for_each(|stream| self.hold(stream));
        for (&sequence, stream) in sequences.iter().zip(streams) {
            self.replace(sequence, stream);
        }
        Ok(())
    }

    pub(super) fn truncate(&mut self, sequence: Sequence, length: usize) -> Result<()> {
        let mut stream = self.stream(sequence)?.clone();
        if length >= stream.length {
            return Ok(());
        }
        let freed = stream.list.freed.clone();
        let least = freed.end.saturating_add(self.paging.window.map_or(0, |window| window.left));
        if length <= freed.start {
            stream.list.freed = 0..0;
        } else if !freed.is_empty() && length < least {
            let expected = format!(
                "at most {} or at least {least}, since the window has freed the keys {freed:?}",
                freed.start
            );
            return Err(Error::value("length", expected, length));
        }
        stream.length = length;
        stream.list.pages.truncate(stream.list.count(length, self.paging.page_size));
        self.set(sequence, stream);
        Ok(())
    }

    /// Frees the pages that no later token of a sequence will see.
    pub(super) fn slide_window(&mut self, sequence: Sequence) -> Result<()> {
        let Paging { page_size, window: Some(window), .. } = self.paging else { return Ok(()) };
        let stream = self.stream(sequence)?;
        let (list, end) = (&stream.list, stream.length.saturating_sub(window.left));
        let start = match list.freed.is_empty() {
            true => window.first.div_ceil(page_size).saturating_mul(page_size),
            false => list.freed.start,
        };
        let end = end / page_size * page_size;
        if end > start.max(list.freed.end) {
            let mut stream = stream.clone();
            let before = stream.list.gap(page_size).len();
            stream.list.freed = start..end;
            let gap = stream.list.gap(page_size);
            stream.list.pages.drain(gap.start..gap.end - before);
            self.set(sequence, stream);
        }
        Ok(())
    }

    /// Makes room for more keys. A last page that is shared is replaced, and `moves` gets its keys.
    pub(super) fn grow(
        &mut self,
        sequence: Sequence,
        count: usize,
        moves: &mut Vec<[Slot; 2]>,
    ) -> Result<()> {
        let mut stream = self.stream(sequence)?.clone();
        let filled = if count == 0 { 0 } else { stream.length % self.paging.page_size };
        if let Some(last) = stream.list.pages.last_mut()
            && filled > 0
            && self.sharers[*last as usize] > 1
        {
            let pages = [*last, self.take_pages(1)?[0]];
            moves.extend((0..filled).map(|slot| pages.map(|page| [page as usize, slot])));
            *last = pages[1];
        }
        self.lengthen(&mut stream, count)?;
        self.set(sequence, stream);
        Ok(())
    }

    pub(super) fn check_distinct(&self, sequences: impl Iterator<Item = Sequence>) -> Result<()> {
        let mut seen = BTreeSet::new();
        for (index, sequence) in sequences.enumerate() {
            self.stream(sequence)?;
            if !seen.insert(sequence) {
                let found = format!("one again at index {index}");
                return Err(Error::value("sequences", "each at most once", found));
            }
        }
        Ok(())
    }

    fn lengthen(&mut self, stream: &mut Stream, count: usize) -> Result<()> {
        stream.length = stream.length.saturating_add(count);
        if stream.length > self.longest {
            let expected = format!("at most {} keys in a sequence", self.longest);
            return Err(Error::limit("the cache's capacity", expected, stream.length));
        }
        let needed = stream.list.count(stream.length, self.paging.page_size);
        stream.list.pages.extend(self.take_pages(needed - stream.list.pages.len())?);
        Ok(())
    }

    fn take_pages(&mut self, count: usize) -> Result<Vec<u32>> {
        let Some(left) = self.free.len().checked_sub(count) else {
            let (pages, free) = (self.paging.pages, self.free.len());
            let found = format!("a need for at least {}", pages - free + count);
            return Err(Error::limit("the cache's pool", format!("at most {pages} pages"), found));
        };
        Ok(self.free.drain(left..).rev().collect())
    }

    fn set(&mut self, sequence: Sequence, stream: Stream) {
        self.hold(&stream);
        self.replace(sequence, stream);
    }

    fn hold(&mut self, stream: &Stream) {
        stream.list.pages.iter().for_each(|&page| self.sharers[page as usize] += 1);
    }

    /// With a stream whose pages are held already.
    fn replace(&mut self, sequence: Sequence, stream: Stream) {
        for page in self.streams.insert(sequence, stream).unwrap_or_default().list.pages {
            self.sharers[page as usize] -= 1;
            self.free.extend((self.sharers[page as usize] == 0).then_some(page));
        }
    }
}
