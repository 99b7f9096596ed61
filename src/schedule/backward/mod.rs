//! Schedules the backward pass, which visits each pair twice: by rows, and by keys.
//!
//! Each way, a task sums only for its own tile, so that no two threads add to one number at once.

mod lists;
mod selected;
mod striped;
mod transposed;
mod waves;

use super::problem::MIB;
use super::selection::Selecting;
use super::tasks::write_entries;
use super::{Axis, Band, Needs, Problem, Region, Roster, Scheduler, TileShape, Walk, Words, tiles};
use crate::error::Result;
use crate::spec::Shape;
use lists::Listed;
pub(crate) use waves::Wave;
use waves::{Class, MOST_TASKS_A_TILE, Tile, Work};

/// What the scheduler knows of a call's backward kernels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backward {
    pub(crate) by_rows: Option<Side>,
    pub(crate) by_keys: Option<Side>,
    /// Whether the items share the gradient of some key. They then add to it one after another.
    pub(crate) shares_keys: bool,
    /// What is prepared for each record.
    pub(crate) record_quads: usize,
}

/// The kernel of one way.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Side {
    pub(crate) tile: TileShape,
    /// That of the kernel for a selected part.
    pub(crate) selected: Option<TileShape>,
    /// The sums that a task leaves for each of its rows or keys.
    pub(crate) line_quads: usize,
    /// Whether a tile's only task can write the gradients itself.
    pub(crate) is_direct: bool,
}

impl Backward {
    fn prepared_bytes(&self, region: &Region) -> u64 {
        region.records().saturating_mul(16 * self.record_quads as u64)
    }
}

impl Side {
    fn line_bytes(&self) -> u64 {
        16 * self.line_quads.max(1) as u64
    }

    /// The most of `lines` whose sums fit a binding.
    fn fitting(&self, lines: usize, problem: &Problem) -> usize {
        (problem.limits.binding_bytes / self.line_bytes()).clamp(1, lines as u64) as usize
    }
}

impl Scheduler for Backward {
    fn cut_to_fit(
        &self,
        problem: &Problem,
        region: &Region,
        needs: Option<Needs>,
    ) -> Result<Option<Vec<Region>>> {
        if self.shares_keys && region.items.len() > 1 {
            return Ok(region.cut(Axis::Item, 1, f64::INFINITY));
        }
        if let Some((lists, tile)) = problem.lists.zip(self.by_keys.and_then(|side| side.selected))
        {
            let crowding = lists.crowding(region, &tile, MOST_TASKS_A_TILE);
            let cuts = [(Axis::Row, problem.spread_rows()), (Axis::Row, 1), (Axis::Head, 1)];
            if let Some(smaller) = problem.cut(region, Needs::default(), &crowding, cuts)? {
                return Ok(Some(smaller));
            }
        }
        let needs =
            needs.unwrap_or(Needs { prepared: self.prepared_bytes(region), ..Needs::default() });
        let budget = budget(problem);
        // Direct tasks leave no sums, which frees that memory for more records.
        let are_direct = self.by_rows.iter().chain(&self.by_keys).all(|side| side.is_direct);
        let budgets = [
            (needs.prepared, if are_direct { 2 * budget } else { budget }),
            (needs.state, budget),
            needs.of_tables(region, budget.max(32 * MIB)),
        ];
        // Rows come last, since each cut of them has all keys' gradients read and written again.
        let cuts = [(Axis::Item, 1), (Axis::Head, 1), (Axis::Row, problem.spread_rows())];
        problem.cut(region, needs, &budgets, cuts)
    }

    fn band(
        &self,
        problem: &Problem,
        region: &Region,
        is_global: bool,
    ) -> Result<Option<(Band, Words)>> {
        let Some((mut roster, mut words)) = Roster::start(problem, region, is_global) else {
            return Ok(None);
        };
        let (mut by_rows, mut by_keys) = (Vec::new(), Vec::new());
        if let Some(side) = &self.by_rows {
            by_rows = tiles_of_rows(&mut roster, side.tile, &mut words)?;
        }
        for plane in roster.planes.clone().into_iter().filter(|plane| !plane.is_empty()) {
            if let Some(side) = self.by_keys
                && let Some(tiles) = striped::tiles(&mut roster, side, plane.clone(), &mut words)?
            {
                by_keys.extend(tiles);
                continue;
            }
            let mut listed = Listed::default();
            let mut transposer =
                self.by_keys.map(|side| transposed::Transposer::new(&roster, side, plane.start));
            // With neither, nothing more is needed of the rows' keys.
            let has_lists = problem.visibility.attention.pattern.listed_keys() > 0;
            for entry in plane.filter(|_| self.by_keys.is_some() || has_lists) {
                let keys = roster.keys(entry)?;
                listed.add(entry, &keys.listed);
                transposer
                    .iter_mut()
                    .for_each(|transposer| transposer.add(entry, keys, &mut words));
            }
            by_keys.extend(
                transposer.into_iter().flat_map(|transposer| transposer.finish(&mut words)),
            );
            by_rows.extend(
                self.by_rows.iter().flat_map(|side| listed.tiles(&roster, side, false, &mut words)),
            );
            by_keys.extend(
                self.by_keys.iter().flat_map(|side| listed.tiles(&roster, side, true, &mut words)),
            );
        }
        let mut waves = Vec::new();
        for (side, tiles, by_keys) in
            [(self.by_rows, by_rows, false), (self.by_keys, by_keys, true)]
        {
            waves
                .extend(side.into_iter().flat_map(|side| {
                    waves::divide_all(&roster, side, by_keys, &tiles, &mut words)
                }));
        }
        if let Some(mut selecting) = Selecting::start(&mut roster, &mut words)? {
            waves.extend(selected::waves(self, &roster, &mut selecting, &mut words));
            roster.selection = Some(selecting.finish(&mut words));
        }
        let state = waves.iter().map(|wave| wave.bytes).max().unwrap_or(0);
        let band = roster.finish(is_global, 0, &mut words, Walk::Backward(waves));
        let needs = Needs { state, prepared: self.prepared_bytes(region), ..band.needs };
        Ok(Some((Band { needs, ..band }, words)))
    }
}

/// The forward pass's tiles, with one for each chunk of keys that a tile walks.
fn tiles_of_rows(roster: &mut Roster<'_>, tile: TileShape, words: &mut Words) -> Result<Vec<Tile>> {
    let mut all = Vec::new();
    for swept in tiles::sweep(roster, tile, words)?.0.iter().filter(|swept| !swept.runs.is_empty())
    {
        let members = write_entries(roster, tile.rows, &swept.entries, words);
        all.extend(swept.runs.chunk_by(|a, b| a.chunk == b.chunk).map(|runs| Tile {
            class: Class { chunk: runs[0].chunk, dilation: Some(swept.dilation), batch: 0 },
            members,
            lines: swept.entries.len(),
            work: Work::Runs(runs.to_vec(), swept.dilation),
        }));
    }
    Ok(all)
}

/// For each kind of scratch memory: half an f32 output, but enough records to fill a large GPU.
fn budget(problem: &Problem) -> u64 {
    let Shape { batch, heads, queries, head_size, value_size, .. } = problem.visibility.shape;
    let records = [batch, heads, queries].into_iter().fold(1, usize::saturating_mul);
    let line_bytes = 2 * (head_size + value_size).max(32) as u64;
    ((records / 2).max(1 << 16) as u64)
        .saturating_mul(line_bytes)
        .min(128 * MIB)
        .min(problem.limits.binding_bytes)
}
