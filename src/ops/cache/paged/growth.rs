//! The changes of a book that go with a write: new tokens, an accepted path, and a loaded sequence.

use std::ops::Range;

use super::book::{Book, Sequence, Slot, Stream};
use crate::error::{Error, Result};
use crate::ops::cache::Mark;
use crate::spec::Paging;

/// Slots to read, each with the slot to write.
pub(super) type Moves = Vec<[Slot; 2]>;

/// The room that one sequence has gained.
struct Growth {
    sequence: Sequence,
    positions: Range<usize>,
    new_pages: Vec<u32>,
    /// The shared page that the first of those replaces, and its slots that the sequence has.
    copied: Option<(u32, usize)>,
}

impl Book {
    /// Makes room for new tokens. Returns the marks that they follow, and the copies of shared pages.
    pub(super) fn grow_all(
        &mut self,
        write: u64,
        counts: &[(Sequence, usize)],
    ) -> Result<(Vec<Mark>, Moves)> {
        let sequences: Vec<_> = counts.iter().map(|&(sequence, _)| sequence).collect();
        self.check_distinct(&sequences)?;
        let (marks, growths) = self.atomically(&sequences, |book| {
            let marks = sequences.iter().map(|&sequence| {
                book.mark(book.stream(sequence)?)?;
                book.slide_window(sequence)?;
                book.mark(book.stream(sequence)?)
            });
            let marks = marks.collect::<Result<_>>()?;
            // The longest sharer of a page keeps it, so no key of another is overwritten.
            let mut shortest_first = counts.to_vec();
            shortest_first.sort_by_key(|&(own, _)| book.stream(own).map_or(0, |own| own.length));
            let growths = shortest_first.into_iter().map(|(own, count)| book.grow(own, count));
            Ok((marks, growths.collect::<Result<Vec<_>>>()?))
        })?;
        let moves = growths.iter().flat_map(Growth::copies).collect();
        growths.iter().try_for_each(|growth| self.sign(write, growth))?;
        Ok((marks, moves))
    }

    /// Keeps some drafts. `commands` gets the sequence's mark before, and the moves.
    pub(super) fn keep_path<R>(
        &mut self,
        write: u64,
        (sequence, first_draft, path): (Sequence, usize, &[usize]),
        commands: impl FnOnce(Mark, &Moves) -> Result<R>,
    ) -> Result<R> {
        let stream = self.stream(sequence)?.clone();
        check_path(stream.length, first_draft, path)?;
        let unmoved = path.iter().zip(0..).take_while(|(draft, index)| *draft == index).count();
        let (kept, mark) = (first_draft + unmoved, self.mark(&stream)?);
        if unmoved < path.len() && kept < stream.list.freed.end {
            let expected = format!("at least {}, past the freed keys", stream.list.freed.end);
            return Err(Error::value("first_draft", expected, first_draft));
        }
        let (growth, outcome) = self.atomically(&[sequence], |book| {
            book.truncate(sequence, kept)?;
            let growth = book.grow(sequence, path.len() - unmoved)?;
            let shortened = book.stream(sequence)?;
            let moves = path[unmoved..].iter().zip(kept..).map(|(draft, position)| {
                [book.slot(&stream, first_draft + draft), book.slot(shortened, position)]
            });
            let outcome = commands(mark, &growth.copies().chain(moves).collect())?;
            Ok((growth, outcome))
        })?;
        self.sign(write, &growth)?;
        Ok(outcome)
    }

    /// Adds a stream that has no pages yet, and gives it some for all keys but the freed ones.
    pub(super) fn add_filled<R>(
        &mut self,
        write: u64,
        mut stream: Stream,
        commands: impl FnOnce(&Moves) -> Result<R>,
    ) -> Result<(Sequence, R)> {
        stream.list.pages = self.pages.next_free(self.pages_for(&stream)?)?;
        let (pages, outcome) = (stream.list.pages.clone(), commands(&self.held_slots(&stream))?);
        let sequence = self.add(stream)?;
        for page in pages {
            self.pages.renew(page, write, None);
            self.pages.fill(page, 0, write);
        }
        Ok((sequence, outcome))
    }

    /// Each as the source and the destination of a move, since packed records stand in for either.
    pub(super) fn held_slots(&self, stream: &Stream) -> Moves {
        stream.held().map(|position| [self.slot(stream, position); 2]).collect()
    }

    /// Frees the pages that no later token of a sequence will see.
    fn slide_window(&mut self, sequence: Sequence) -> Result<()> {
        let Paging { page_size, window: Some(window), drafts, .. } = self.paging else {
            return Ok(());
        };
        let stream = self.stream(sequence)?;
        let end = stream.length.saturating_sub(window.left).saturating_sub(drafts);
        let (list, end) = (&stream.list, end / page_size * page_size);
        let start = match list.freed.is_empty() {
            true => window.first.div_ceil(page_size).saturating_mul(page_size),
            false => list.freed.start,
        };
        if end > start.max(list.freed.end) {
            let mut stream = stream.clone();
            let before = stream.list.gap(page_size).len();
            stream.list.freed = start..end;
            let gap = stream.list.gap(page_size);
            stream.list.pages.drain(gap.start..gap.end - before);
            self.set(vec![(sequence, stream)]);
        }
        Ok(())
    }

    /// A last page that is shared is replaced by a copy.
    fn grow(&mut self, sequence: Sequence, count: usize) -> Result<Growth> {
        let mut stream = self.stream(sequence)?.clone();
        let positions = stream.length..stream.length.saturating_add(count);
        let slots = if count == 0 { 0 } else { stream.length % self.paging.page_size };
        let shared = stream.list.pages.pop_if(|last| slots > 0 && self.pages.is_shared(*last));
        stream.length = positions.end;
        let new_pages = self.pages.next_free(self.pages_for(&stream)? - stream.list.pages.len())?;
        stream.list.pages.extend(&new_pages);
        self.set(vec![(sequence, stream)]);
        Ok(Growth { sequence, positions, new_pages, copied: shared.map(|page| (page, slots)) })
    }

    fn pages_for(&self, stream: &Stream) -> Result<usize> {
        if stream.length > self.longest {
            let expected = format!("at most {} keys in a sequence", self.longest);
            return Err(Error::limit("the cache's capacity", expected, stream.length));
        }
        Ok(stream.list.count(stream.length, self.paging.page_size))
    }

    /// Notes which slots a write fills. This comes last, since it cannot be undone.
    fn sign(&mut self, write: u64, growth: &Growth) -> Result<()> {
        for (index, &page) in growth.new_pages.iter().enumerate() {
            self.pages.renew(page, write, growth.copied.filter(|_| index == 0));
        }
        let (stream, Range { start, .. }) =
            (self.stream(growth.sequence)?, growth.positions.clone());
        let slots =
            growth.positions.clone().map(|position| (position, self.slot(stream, position)));
        let firsts = slots.filter(|&(position, [_, slot])| position == start || slot == 0);
        for (_, [page, slot]) in Vec::from_iter(firsts) {
            self.pages.fill(page as u32, slot, write);
        }
        Ok(())
    }
}

impl Growth {
    fn copies(&self) -> impl Iterator<Item = [Slot; 2]> {
        self.copied.into_iter().flat_map(|(shared, slots)| {
            let pages = [shared, self.new_pages[0]];
            (0..slots).map(move |slot| pages.map(|page| [page as usize, slot]))
        })
    }
}

fn check_path(length: usize, first_draft: usize, path: &[usize]) -> Result<()> {
    let Some(drafts) = length.checked_sub(first_draft) else {
        let expected = format!("at most the sequence's length, {length}");
        return Err(Error::value("first_draft", expected, first_draft));
    };
    if !path.is_sorted_by(|a, b| a < b) || path.last().is_some_and(|&last| last >= drafts) {
        let expected = format!("ascending indices among the {drafts} drafts");
        return Err(Error::value("path", expected, format!("{path:?}")));
    }
    Ok(())
}
