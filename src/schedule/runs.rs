//! Sweeps the spans of a tile's rows into runs of keys with bit masks.

use std::collections::HashMap;

use super::key_map::KeyMap;
use super::keys::Span;
use super::stripe::Stripe;
use super::words::Run;
use super::{TileShape, Words};

/// A run with the chunk that holds its keys.
#[derive(Clone, Copy)]
pub(super) struct PlacedRun {
    pub(super) chunk: usize,
    pub(super) run: Run,
}

/// Keys `start..end`, counted in strides, that exactly the rows in the bit set `rows` see.
#[derive(Clone, Copy)]
struct Stretch {
    start: i64,
    end: i64,
    rows: u64,
}

pub(super) struct Sweeper<'a> {
    tile: TileShape,
    pub(super) key_map: &'a KeyMap,
    chunk_length: usize,
    /// The word of each mask so far, by the rows that see each key of a step.
    masks: HashMap<Vec<u64>, u32>,
    /// The runs of each form of stripe so far, as if it started at 0.
    stripes: HashMap<Stripe, Vec<Run>>,
}

impl<'a> Sweeper<'a> {
    pub(super) fn new(tile: TileShape, key_map: &'a KeyMap, chunk_length: usize) -> Self {
        Self { tile, key_map, chunk_length, masks: HashMap::new(), stripes: HashMap::new() }
    }

    /// The runs that cover `spans`, each of which comes with its place among the tile's `rows`.
    ///
    /// All spans have one stride, and lie on one lattice.
    pub(super) fn sweep(
        &mut self,
        spans: &mut [(usize, Span)],
        rows: usize,
        words: &mut Words,
    ) -> Vec<PlacedRun> {
        let (mut runs, all_rows) = (Vec::new(), u64::MAX >> (64 - rows));
        spans.sort_by_key(|(_, span)| span.count);
        for class in spans.chunk_by(|a, b| a.1.count == b.1.count) {
            self.cover(&mut stretches(class), class[0].1, all_rows, words, &mut runs);
        }
        runs.sort_by_key(|run| run.chunk);
        runs
    }

    /// The same for a stripe. Most differ only in where they start, and in how many steps of their
    /// middle all lines see, so each form is swept once.
    pub(super) fn sweep_stripe(&mut self, stripe: &Stripe, words: &mut Words) -> Vec<PlacedRun> {
        let (origin, step_keys) = (stripe.first.start, self.tile.step_keys as i64);
        let place = self.key_map.place(origin, self.chunk_length);
        if place.room < stripe.last.end - origin {
            return self.sweep(&mut stripe.spans(), stripe.lines(), words);
        }
        // Two steps of the middle leave a whole one, wherever steps start.
        let left_out = ((stripe.first.end - stripe.last.start) / step_keys - 2).max(0) * step_keys;
        let form = stripe.shifted(-origin, -origin - left_out);
        let mut missing = left_out as u32;
        let mut placed = |mut run: Run| {
            run.first = run.first.wrapping_add((origin + left_out) as u32).wrapping_sub(missing);
            if run.mask == Run::WHOLE {
                run.keys += std::mem::take(&mut missing);
            }
            PlacedRun { chunk: place.chunk, run }
        };
        if let Some(runs) = self.stripes.get(&form) {
            return runs.iter().copied().map(placed).collect();
        }
        let swept = self.sweep(&mut stripe.shifted(0, -left_out).spans(), form.lines(), words);
        let from_zero = |run: Run| Run { first: run.first.wrapping_sub(origin as u32), ..run };
        let runs = self
            .stripes
            .entry(form)
            .or_insert(swept.iter().map(|own| from_zero(own.run)).collect());
        runs.iter().map(|&run| placed(run)).collect()
    }

    /// Covers stretches whose keys have the lattice and the count of `like`.
    fn cover(
        &mut self,
        stretches: &mut [Stretch],
        like: Span,
        all_rows: u64,
        words: &mut Words,
        runs: &mut Vec<PlacedRun>,
    ) {
        let step_keys = self.tile.step_keys;
        let position_of = |key: i64| key * like.stride + like.start % like.stride;
        let log_count = f64::from(like.count).ln() as f32;
        let (mut columns, mut positions, mut next) = (Vec::new(), Vec::new(), 0);
        while let Some(&Stretch { start, end, rows }) = stretches.get(next) {
            let place = self.key_map.place(position_of(start), self.chunk_length);
            let limit = start + (place.room + like.stride - 1) / like.stride;
            let mut take = |keys: i64| {
                let stretch = stretches.get_mut(next).filter(|stretch| stretch.start < limit)?;
                let taken = *stretch;
                stretch.start += keys;
                next += usize::from(stretch.start == stretch.end);
                Some(taken)
            };
            let alike = (end.min(limit) - start) as usize / step_keys * step_keys;
            let mut run = Run {
                first: position_of(start) as u32,
                keys: alike as u32,
                mask: Run::WHOLE,
                log_count,
            };
            columns.clear();
            if alike > 0 {
                take(alike as i64);
                columns.resize(step_keys, rows);
            } else {
                // One step takes the next keys that any row sees, however far apart they lie.
                positions.clear();
                let mut last = start;
                for key in std::iter::from_fn(|| take(1)).take(step_keys) {
                    columns.push(key.rows);
                    positions.push(position_of(key.start) as u32);
                    last = key.start;
                }
                run.keys = columns.len() as u32;
                if last - start >= columns.len() as i64 {
                    // Kernels load four positions at once, each of which must be a real key's.
                    positions.resize(columns.len().next_multiple_of(4), position_of(last) as u32);
                    (run.first, run.keys) =
                        (words.push_words(&positions), run.keys | Run::GATHERED);
                }
                columns.resize(step_keys, 0);
            }
            if columns.iter().any(|&rows| rows != all_rows) {
                run.mask = self.mask(&columns, words);
            }
            runs.push(PlacedRun { chunk: place.chunk, run });
        }
    }

    fn mask(&mut self, columns: &[u64], words: &mut Words) -> u32 {
        if let Some(&known) = self.masks.get(columns) {
            return known;
        }
        let mut mask = vec![0; (self.tile.rows * columns.len()).div_ceil(32)];
        for (key, rows) in columns.iter().enumerate() {
            for row in (0..self.tile.rows).filter(|row| rows >> row & 1 == 1) {
                let bit = Run::mask_bit(&self.tile, row, key);
                mask[bit / 32] |= 1 << (bit % 32);
            }
        }
        let word = words.push_words(&mask);
        self.masks.insert(columns.to_vec(), word);
        word
    }
}

fn stretches(spans: &[(usize, Span)]) -> Vec<Stretch> {
    let mut toggles = Vec::with_capacity(2 * spans.len());
    for &(row, span) in spans {
        let start = span.start / span.stride;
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
