//! A row's *open* keys: those that nothing hides, and that no other part names. Only they count in its list.

use std::ops::Range;

use crate::error::Result;
use crate::schedule::keys::{Span, coalesce};
use crate::schedule::{Roster, RowReader, Words};

/// The strides beside 1 whose holes the device searches. That bounds its loops, and the keys of any
/// further stride become single holes.
const MOST_DILATIONS: usize = 3;

/// For each stored entry of a band.
pub(super) struct OpenKeys {
    /// The first open key and the end of them, and the quad and the number of the lattices of holes between.
    records: Vec<[u32; 4]>,
    /// The longest range that has no hole.
    whole: Vec<[u32; 2]>,
    /// The entries that each stands for.
    alike: usize,
    slots: Option<Range<usize>>,
}

impl OpenKeys {
    /// The open keys join the band's distances and slots, since a list may name any.
    pub(super) fn find(roster: &mut Roster<'_>, words: &mut Words) -> Result<Self> {
        let alike = roster.entries.alike;
        let mut all = Self { records: Vec::new(), whole: Vec::new(), alike, slots: None };
        let mut reader = RowReader::new(&roster.problem.visibility);
        let (mut holes, mut dilated, mut open) = (Vec::new(), Vec::new(), Vec::new());
        for entry in (0..roster.entries.len()).step_by(alike) {
            let ((item, row), named) = (roster.place(entry), roster.keys(entry)?);
            dilated.clone_from(&named.dilated);
            dilated.sort_unstable_by_key(|span| (span.stride, span.start));
            let mut lattices = dilated.chunk_by(|a, b| a.stride == b.stride);
            let searched = Vec::from_iter(lattices.by_ref().take(MOST_DILATIONS));
            let singles =
                lattices.flatten().flat_map(Span::keys).chain(named.listed.iter().copied());
            holes.clone_from(&named.plain);
            holes.extend(singles.map(|key| Span::plain(key..key + 1)));
            coalesce(&mut holes);
            open.clear();
            reader
                .allowed(item, row)?
                .plain
                .iter()
                .for_each(|span| span.subtract(&holes, &mut open));
            all.add(&open, &searched, words);
            if let Some((first, last)) = open.first().zip(open.last()) {
                let own = roster.include_keys(entry, first.start, last.end - 1);
                let so_far = all.slots.take().unwrap_or(own.clone());
                all.slots = Some(so_far.start.min(own.start)..so_far.end.max(own.end));
            }
        }
        Ok(all)
    }

    /// `open` are plain spans, from which each of `dilated` still takes its keys.
    fn add(&mut self, open: &[Span], dilated: &[&[Span]], words: &mut Words) {
        let Some((first, last)) = open.first().zip(open.last()) else {
            self.records.push([0; 4]);
            return self.whole.push([0; 2]);
        };
        let gaps = Vec::from_iter(open.array_windows().map(|[a, b]| Span::plain(a.end..b.start)));
        let lattices = [&gaps[..]].into_iter().chain(dilated.iter().copied());
        let lattices = lattices.filter(|holes| !holes.is_empty()).map(|holes| {
            // A stride past all keys leaves each span one key.
            let stride = holes[0].stride.min(u32::MAX.into()) as u32;
            let ends = holes.iter().flat_map(|hole| [hole.start as u32, hole.last() as u32]);
            [stride, words.push_words(&Vec::from_iter(ends)), holes.len() as u32, 0]
        });
        let lattices = Vec::from_iter(lattices);
        let (quad, count) = (words.push(&lattices), lattices.len() as u32);
        self.records.push([first.start as u32, last.end as u32, quad, count]);
        let longest = open.iter().filter(|_| dilated.is_empty()).max_by_key(|span| span.len());
        self.whole.push(longest.map_or([0; 2], |span| [span.start as u32, span.end as u32]));
    }

    /// The chunks from the first to the last that has an open key, if any has.
    pub(super) fn chunks(&self, roster: &Roster<'_>) -> Option<Range<usize>> {
        let (slots, region) = (self.slots.as_ref()?, roster.region);
        let chunk = |slot: usize| (slot - region.chunk(0).start) / region.chunk_length;
        Some(chunk(slots.start)..chunk(slots.end - 1) + 1)
    }

    /// The range around all keys that are open to any of some entries, and one that is open to all.
    pub(super) fn of_all(&self, entries: impl Iterator<Item = usize>) -> [[u32; 2]; 2] {
        let (mut any, mut all) = ([u32::MAX, 0], [0, u32::MAX]);
        for stored in entries.map(|entry| entry / self.alike) {
            let ([start, end, ..], whole) = (self.records[stored], self.whole[stored]);
            if start < end {
                any = [any[0].min(start), any[1].max(end)];
            }
            all = [all[0].max(whole[0]), all[1].min(whole[1])];
        }
        [[any[0].min(any[1]), any[1]], all]
    }

    pub(super) fn write(&self, words: &mut Words) -> u32 {
        words.push(&self.records)
    }
}
