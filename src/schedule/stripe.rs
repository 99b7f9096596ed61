//! Stripes: what dense, causal and windowed calls come to. The first and the last line of a tile
//! decide all the others, so scheduling reads neither every row nor every key.

use std::ops::Range;

use super::band::Roster;
use super::keys::Span;
use crate::error::Result;

/// Lines that each see one range. From one *move* to the next, each end of it slides on, unless
/// it has reached the last line's end, or has not yet left the first line's start.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stripe {
    /// Neither is empty.
    pub(super) first: Range<i64>,
    pub(super) last: Range<i64>,
    /// From the first line to the last.
    moves: i64,
    /// The neighbouring lines that see the same range, as the heads of one row do.
    alike: usize,
    slide: i64,
}

impl Stripe {
    /// The stripe of a plane's neighbouring entries, if they are whole rows that make one.
    pub(super) fn of_entries(
        roster: &mut Roster<'_>,
        entries: Range<usize>,
    ) -> Result<Option<Self>> {
        let (ends, alike) = ([entries.start, entries.end - 1], roster.entries.alike);
        let [first, last] = ends.map(|entry| roster.entries.get(entry));
        if (last.head as usize + 1).checked_sub(alike) != Some(first.head as usize) {
            return Ok(None);
        }
        let moves = i64::from(last.row - first.row);
        let mut keys_of =
            |entry| Ok(roster.keys(entry)?.plain.first().map(|keys| keys.start..keys.end));
        let [first, last] = [keys_of(ends[0])?, keys_of(ends[1])?];
        Ok(first.zip(last).map(|(first, last)| Self { first, last, moves, alike, slide: 1 }))
    }

    pub(super) fn lines(&self) -> usize {
        (self.moves as usize + 1) * self.alike
    }

    /// Each line with what it sees.
    pub(super) fn spans(&self) -> Vec<(usize, Span)> {
        let span = |line: usize| {
            let moved = (line / self.alike) as i64;
            let start = self.first.start.max(self.last.start - (self.moves - moved) * self.slide);
            Span::plain(start..self.last.end.min(self.first.end + moved * self.slide))
        };
        (0..self.lines()).map(|line| (line, span(line))).collect()
    }

    /// For a stripe of entries: the stripe of some of its keys, each of which sees the entries that
    /// see it. Those are numbered from `first_entry`.
    pub(super) fn transposed(&self, keys: Range<i64>, first_entry: i64) -> Self {
        let slide = self.alike as i64;
        let entries_of = |key: i64| {
            let first = (key + 1 - self.first.end).max(0);
            let last = self.moves - (self.last.start - key).max(0);
            first_entry + first * slide..first_entry + (last + 1) * slide
        };
        let (first, last) = (entries_of(keys.start), entries_of(keys.end - 1));
        Self { first, last, moves: keys.end - keys.start - 1, alike: 1, slide }
    }

    /// With its starts and its ends moved by so much.
    pub(super) fn shifted(&self, starts: i64, ends: i64) -> Self {
        let shift = |range: &Range<i64>| range.start + starts..range.end + ends;
        Self { first: shift(&self.first), last: shift(&self.last), ..*self }
    }
}
