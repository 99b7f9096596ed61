//! Turns the keys that each row sees into the rows that see each key, and groups the keys into tiles.
//!
//! Neighbouring rows see mostly the same keys, so the work goes by the keys in which they differ.

use std::collections::BTreeMap;

use super::Side;
use super::waves::{Class, Tile, Work};
use crate::schedule::key_map::KeyMap;
use crate::schedule::keys::{RowKeys, Span};
use crate::schedule::runs::Sweeper;
use crate::schedule::tasks::write_members;
use crate::schedule::{Roster, TileShape, Visibility, Words};
use crate::spec::Batch;

/// A pattern with no order has a toggle for most pairs, so they are made into tiles in batches.
const MOST_TOGGLES: usize = 1 << 22;
/// More than the words of any schedule.
pub(super) const WORDS: usize = 1 << 30;
/// A key with this many times the rows of the usual key would keep the others of its tile waiting.
const POPULAR: u64 = 4;

/// The runs of a tile of keys go over the words at which entries are listed.
pub(super) fn word_map() -> KeyMap {
    KeyMap::new(WORDS, &Batch::default())
}

/// For the entries of one item and key head.
pub(super) struct Transposer<'a> {
    visibility: &'a Visibility,
    chunk_length: usize,
    tile: TileShape,
    most_keys: usize,
    first_entry: u32,
    /// By the stride of their keys, and the remainder.
    lattices: BTreeMap<(i64, i64), Lattice>,
    toggles: usize,
    batch: usize,
    tiles: Vec<Tile>,
}

/// The rows that have keys on one lattice. Keys are counted in strides.
#[derive(Default)]
struct Lattice {
    entries: Vec<u32>,
    /// Where the last row's spans start and end, by their count.
    edges: Vec<(u32, i64)>,
    /// A key, a count, and a place among `entries` from which it is seen so often, or no longer.
    toggles: Vec<(i64, u32, u32)>,
}

/// A key with its toggles, which come in pairs.
struct Seen<'a> {
    position: i64,
    toggles: &'a [(i64, u32, u32)],
    rows: u64,
}

impl<'a> Transposer<'a> {
    pub(super) fn new(roster: &Roster<'a>, side: Side, first_entry: usize) -> Self {
        Self {
            visibility: roster.visibility(first_entry),
            chunk_length: roster.region.chunk_length,
            tile: side.tile,
            most_keys: side.fitting(side.tile.rows, roster.problem),
            first_entry: first_entry as u32,
            lattices: BTreeMap::new(),
            toggles: 0,
            batch: 0,
            tiles: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, entry: usize, keys: &RowKeys, words: &mut Words) {
        let mut spans: Vec<_> = keys.plain.iter().chain(&keys.dilated).collect();
        spans.sort_by_key(|span| span.stride);
        for spans in spans.chunk_by(|a, b| a.stride == b.stride) {
            let lattice = self
                .lattices
                .entry((spans[0].stride, spans[0].start % spans[0].stride))
                .or_default();
            let edges = spans.iter().flat_map(|span| {
                [0, span.len()].map(|keys| (span.count, span.start / span.stride + keys))
            });
            self.toggles += lattice.move_to(edges.collect());
            lattice.entries.push(entry as u32);
        }
        if self.toggles > MOST_TOGGLES {
            self.end_batch(words);
        }
    }

    pub(super) fn finish(mut self, words: &mut Words) -> Vec<Tile> {
        self.end_batch(words);
        self.tiles
    }

    fn end_batch(&mut self, words: &mut Words) {
        let key_map = &self.visibility.key_map;
        let word_map = word_map();
        let mut sweeper = Sweeper::new(self.tile, &word_map, WORDS);
        for ((stride, remainder), mut lattice) in std::mem::take(&mut self.lattices) {
            lattice.move_to(Vec::new());
            lattice.toggles.sort_unstable();
            let first_word = i64::from(words.push_words(&lattice.entries));
            let keys = lattice.toggles.chunk_by(|a, b| a.0 == b.0).map(|toggles| Seen {
                position: toggles[0].0 * stride + remainder,
                toggles,
                rows: toggles.chunks(2).map(|ends| u64::from(ends[1].2 - ends[0].2)).sum(),
            });
            for (chunk, keys) in self.group(keys.collect(), stride) {
                let spans = keys.iter().enumerate().flat_map(|(line, key)| {
                    key.toggles.chunks(2).map(move |ends| {
                        let [start, end] = [0, 1].map(|end| first_word + i64::from(ends[end].2));
                        (line, Span { count: ends[0].1, ..Span::plain(start..end) })
                    })
                });
                let runs = sweeper.sweep(&mut spans.collect::<Vec<_>>(), keys.len(), words);
                let positions: Vec<_> = keys.iter().map(|key| key.position as u32).collect();
                let slots = keys.iter().map(|key| key_map.slot(key.position) as u32);
                self.tiles.push(Tile {
                    class: Class { chunk, dilation: Some(stride), batch: self.batch },
                    members: write_members(
                        &positions,
                        slots,
                        self.first_entry,
                        self.tile.rows,
                        words,
                    ),
                    lines: keys.len(),
                    work: Work::Runs(runs, 1),
                });
            }
        }
        (self.toggles, self.batch) = (0, self.batch + 1);
    }

    /// Tiles of keys that are seen by about the same rows, each with the chunk that holds it.
    fn group<'k>(&self, mut keys: Vec<Seen<'k>>, stride: i64) -> Vec<(usize, Vec<Seen<'k>>)> {
        let mut counts: Vec<_> = keys.iter().map(|key| key.rows).collect();
        let usual = *counts.select_nth_unstable(keys.len() / 2).1;
        let kind = |key: &Seen<'_>| {
            (
                self.visibility.key_map.place(key.position, self.chunk_length).chunk,
                key.rows > POPULAR * usual,
            )
        };
        let positions = keys[0].position..=keys[keys.len() - 1].position;
        let boxes = self.visibility.boxes(stride, positions, self.tile.rows, self.tile.step_keys);
        let block = |key: &Seen<'_>| {
            let corner = boxes.as_ref().and_then(|boxes| boxes.corner_of(key.position));
            corner.unwrap_or(key.position / stride / self.tile.rows as i64)
        };
        keys.sort_by_cached_key(|key| (kind(key), block(key)));
        let mut tiles: Vec<(usize, Vec<_>)> = Vec::new();
        for key in keys {
            // Tiles line up with blocks of keys, unless that would leave them mostly empty.
            let takes = |tile: &[Seen<'_>]| {
                let last = &tile[tile.len() - 1];
                let is_near = block(last) == block(&key) || 2 * tile.len() < self.most_keys;
                tile.len() < self.most_keys && kind(last) == kind(&key) && is_near
            };
            match tiles.last_mut().filter(|(_, tile)| takes(tile)) {
                Some((_, tile)) => tile.push(key),
                None => tiles.push((kind(&key).0, vec![key])),
            }
        }
        tiles
    }
}

impl Lattice {
    /// Toggles the keys in which a row with these edges differs from the last. Returns their number.
    fn move_to(&mut self, edges: Vec<(u32, i64)>) -> usize {
        let (before, place) = (self.toggles.len(), self.entries.len() as u32);
        // Between each two of both rows' edges lie the keys that just one of them has.
        self.edges.extend(&edges);
        self.edges.sort_unstable();
        for ends in self.edges.chunks(2) {
            self.toggles.extend((ends[0].1..ends[1].1).map(|key| (key, ends[0].0, place)));
        }
        self.edges = edges;
        self.toggles.len() - before
    }
}
