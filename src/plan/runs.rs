//! Sweeps the spans of a tile's rows into runs of keys with bit masks.

use std::collections::HashMap;

use super::geometry::Tile;
use super::keys::Span;
use super::words::{Run, Words};

/// Where key positions lie in the chunks that are bound one at a time.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub(super) capacity: i64,
    pub(super) chunk_length: i64,
}

/// A run with the chunk that holds its keys.
#[derive(Clone, Copy)]
pub(super) struct PlacedRun {
    pub(super) chunk: usize,
    /// A key's position less its slot in the chunk.
    pub(super) shift: i64,
    pub(super) run: Run,
}

/// Keys `start..end`, counted in dilation steps, that exactly the rows in the bit set `rows` see.
#[derive(Clone, Copy)]
struct Stretch {
    start: i64,
    end: i64,
    rows: u64,
}

pub(super) struct Sweeper {
    tile: Tile,
    slots: Slots,
    /// The word of each mask so far, by the rows that see each key of a step.
    masks: HashMap<Vec<u64>, u32>,
}

impl Sweeper {
    pub(super) fn new(tile: Tile, slots: Slots) -> Self {
        Self { tile, slots, masks: HashMap::new() }
    }

    /// The runs that cover `spans`, each of which comes with its row in the tile.
    ///
    /// All spans have the step `dilation` and lie on one lattice.
    pub(super) fn sweep(
        &mut self,
        spans: &mut [(usize, Span)],
        dilation: i64,
        words: &mut Words,
    ) -> Vec<PlacedRun> {
        let mut runs = Vec::new();
        spans.sort_by_key(|(_, span)| span.count);
        for class in spans.chunk_by(|a, b| a.1.count == b.1.count) {
            self.cover(&stretches(class, dilation), class[0].1, words, &mut runs);
        }
        runs.sort_by_key(|run| run.shift);
        runs
    }

    /// Covers stretches whose keys have the lattice and the count of `like`.
    fn cover(
        &mut self,
        mut stretches: &[Stretch],
        like: Span,
        words: &mut Words,
        runs: &mut Vec<PlacedRun>,
    ) {
        let Slots { capacity, chunk_length } = self.slots;
        let step = self.tile.step_keys as i64;
        let log_count = f64::from(like.count).ln() as f32;
        let mut columns = vec![0; self.tile.step_keys];
        let mut next = 0;
        while let Some(&first) = stretches.first() {
            let start = next.max(first.start);
            let position = start * like.step + like.start % like.step;
            let (chunk, slot) =
                (position % capacity / chunk_length, position % capacity % chunk_length);
            let slots_left = (chunk_length - slot).min(capacity - position % capacity);
            let limit = start + (slots_left + like.step - 1) / like.step;
            let alike = first.end.min(limit) - start;
            if alike >= step {
                next = start + alike / step * step;
                columns.fill(first.rows);
            } else {
                let end = limit.min(start + step);
                columns.fill(0);
                for stretch in stretches.iter().take_while(|stretch| stretch.start < end) {
                    next = stretch.end.min(end);
                    let keys = (stretch.start - start).max(0) as usize..(next - start) as usize;
                    columns[keys].fill(stretch.rows);
                }
            }
            let mask = self.mask(&columns, words);
            let run = Run { first_slot: slot as u32, keys: (next - start) as u32, mask, log_count };
            runs.push(PlacedRun { chunk: chunk as usize, shift: position - slot, run });
            while stretches.first().is_some_and(|stretch| stretch.end <= next) {
                stretches = &stretches[1..];
            }
        }
    }

    fn mask(&mut self, columns: &[u64], words: &mut Words) -> u32 {
        if let Some(&known) = self.masks.get(columns) {
            return known;
        }
        let mut mask = vec![0; (self.tile.rows() * columns.len()).div_ceil(32)];
        for (key, rows) in columns.iter().enumerate() {
            for row in (0..self.tile.rows()).filter(|row| rows >> row & 1 == 1) {
                let bit = row * columns.len() + key;
                mask[bit / 32] |= 1 << (bit % 32);
            }
        }
        let word = words.push_words(&mask);
        self.masks.insert(columns.to_vec(), word);
        word
    }
}

fn stretches(spans: &[(usize, Span)], dilation: i64) -> Vec<Stretch> {
    let mut toggles = Vec::with_capacity(2 * spans.len());
    for &(row, span) in spans {
        let start = span.start / dilation;
        toggles.extend([(start, 1_u64 << row), (start + span.len(), 1 << row)]);
    }
    toggles.sort_unstable_by_key(|&(key, _)| key);
    let mut rows = 0;
    let between = toggles.windows(2).filter_map(|pair| {
        rows ^= pair[0].1;
        let (start, end) = (pair[0].0, pair[1].0);
        (rows != 0 && start < end).then_some(Stretch { start, end, rows })
    });
    between.collect()
}
