//! Schedules a band for the fused kernel: tiles of rows, their runs, and tasks of bounded length.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::Zeroable;

use super::band::{FusedWalk, Roster, TaskList};
use super::geometry::Tile;
use super::keys::Span;
use super::runs::{PlacedRun, Slots, Sweeper};
use super::words::{Run, Task, Words};
use crate::Result;

/// Beyond this, a task in every chunk for each tile costs more than a pass for the lists.
const MOST_CHUNKS_WITH_LISTS: usize = 4;

/// Rows that walk their keys together.
struct TileRuns {
    entries: Vec<u32>,
    dilation: i64,
    runs: Vec<PlacedRun>,
}

pub(super) fn schedule(roster: &mut Roster<'_>, words: &mut Words) -> Result<FusedWalk> {
    let problem = roster.problem;
    let tile = problem.kernels.tile_for(roster.planes.iter().map(Range::len).max().unwrap_or(0));
    let capacity = problem.visibility.shape.keys as i64;
    let slots = Slots { capacity, chunk_length: roster.region.chunk_length as i64 };
    let mut sweeper = Sweeper::new(tile, slots);
    let mut tiles = Vec::new();
    let mut lists = KeyLists::default();
    for plane in roster.planes.clone() {
        // By dilation and by the lattice that the keys lie on.
        let mut dilated = BTreeMap::<(i64, i64), Vec<(usize, Span)>>::new();
        for rows in cut_into_tiles(roster, plane, tile.rows()) {
            let mut plain = Vec::new();
            for entry in rows.clone() {
                let keys = roster.keys(entry)?;
                plain.extend(keys.plain.iter().map(|&span| (entry - rows.start, span)));
                for &span in &keys.dilated {
                    dilated
                        .entry((span.step, span.start % span.step))
                        .or_default()
                        .push((entry, span));
                }
                lists.add(entry, &keys.listed);
            }
            let runs = sweeper.sweep(&mut plain, 1, words);
            tiles.push(TileRuns {
                entries: rows.map(|entry| entry as u32).collect(),
                dilation: 1,
                runs,
            });
        }
        for ((dilation, _), spans) in dilated {
            let rows: Vec<_> = spans.chunk_by(|a, b| a.0 == b.0).collect();
            for rows in rows.chunks(tile.rows()) {
                let numbered = rows.iter().enumerate();
                let mut spans: Vec<_> = numbered
                    .flat_map(|(row, spans)| spans.iter().map(move |s| (row, s.1)))
                    .collect();
                let entries = rows.iter().map(|spans| spans[0].0 as u32).collect();
                tiles.push(TileRuns {
                    entries,
                    dilation,
                    runs: sweeper.sweep(&mut spans, dilation, words),
                });
            }
        }
    }
    let (key_lists, longest_list) = lists.write(roster.entries.len(), words);
    let tasks_take_lists = (1..=tile.longest_list()).contains(&longest_list)
        && roster.region.chunks() <= MOST_CHUNKS_WITH_LISTS;
    let walk = assign_tasks(roster, tile, tiles, tasks_take_lists, words);
    Ok(FusedWalk { key_lists, longest_list, ..walk })
}

/// Cuts a plane's entries into tiles that line up with blocks of rows and with long documents.
fn cut_into_tiles(roster: &Roster<'_>, plane: Range<usize>, tile_rows: usize) -> Vec<Range<usize>> {
    let visibility = &roster.problem.visibility;
    let members = if roster.by_head { 1 } else { roster.region.members.len() };
    let block_of = |entry: usize| {
        let ((item, row), position) = (roster.place(entry), roster.position(entry));
        if visibility.is_global(item, row) || roster.region.rows.len() * members < tile_rows {
            return (0, 0, 0);
        }
        let document = visibility.document(item, position).and_then(<[Span]>::first);
        let start = document.filter(|keys| keys.len() as usize * members >= tile_rows / 2);
        let (start, row) =
            start.map_or((-1, row), |keys| (keys.start, (position - keys.start) as usize));
        let head = if roster.by_head { roster.entries[entry].head } else { 0 };
        (head, start, row / (tile_rows / members).max(1))
    };
    let mut tiles: Vec<Range<usize>> = Vec::new();
    let mut previous = None;
    for entry in plane {
        let block = Some(block_of(entry));
        match tiles.last_mut() {
            Some(tile) if block == previous && tile.len() < tile_rows => tile.end += 1,
            _ => tiles.push(entry..entry + 1),
        }
        previous = block;
    }
    tiles
}

/// Divides each tile's runs into tasks, and gives those their partial results.
fn assign_tasks(
    roster: &Roster<'_>,
    tile: Tile,
    tiles: Vec<TileRuns>,
    tasks_take_lists: bool,
    words: &mut Words,
) -> FusedWalk {
    let most_steps = steps_for_a_task(roster, tile, &tiles);
    let mut next_part = vec![0; roster.entries.len()];
    let mut by_chunk = BTreeMap::<usize, Vec<Task>>::new();
    let mut written = 0;
    for TileRuns { mut entries, dilation, runs } in tiles {
        let mut walks = Vec::new();
        for alike in runs.chunk_by(|a, b| a.shift == b.shift) {
            let groups = divide(alike, tile.step_keys, dilation, most_steps).into_iter();
            walks.extend(groups.map(|(runs, steps)| (alike[0].chunk, alike[0].shift, runs, steps)));
        }
        // Each row is in one undilated tile, whose first task in each chunk takes its list.
        let has_lists = tasks_take_lists && dilation == 1;
        let mut lists_due = vec![true; if has_lists { roster.region.chunks() } else { 0 }];
        for chunk in 0..lists_due.len() {
            if walks.iter().all(|walk| walk.0 != chunk) {
                walks.push((chunk, 0, vec![Run::zeroed()], 1));
            }
        }
        if walks.is_empty() {
            continue;
        }
        let rows = entries.len();
        // Spare rows repeat a real one, so that every load is valid.
        entries.resize(tile.rows(), entries[0]);
        let listed_at = words.push_words(&entries);
        let first_part = entries.iter().map(|&entry| next_part[entry as usize]).max().unwrap_or(0);
        let mut part = first_part + u32::from(has_lists);
        for (chunk, shift, runs, steps) in walks {
            let takes_lists = lists_due.get_mut(chunk).is_some_and(std::mem::take);
            by_chunk.entry(chunk).or_default().push(Task {
                entries: listed_at,
                rows: rows as u32,
                runs: words.push(&runs),
                steps: steps as u32,
                dilation: dilation as u32,
                shift: shift as u32,
                part: if takes_lists { first_part } else { part },
                takes_lists: takes_lists.into(),
            });
            part += u32::from(!takes_lists);
        }
        written += rows * (part - first_part) as usize;
        entries.iter().for_each(|&entry| next_part[entry as usize] = part);
    }
    let parts = next_part.iter().max().map_or(1, |&parts| parts.max(1) as usize);
    let task_lists = by_chunk.into_iter().map(|(chunk, tasks)| TaskList {
        chunk,
        first_quad: words.push(&tasks),
        tasks: tasks.len(),
        most_steps: tasks.iter().map(|task| task.steps as usize).max().unwrap_or(0),
    });
    let has_gaps = written < parts * next_part.len();
    FusedWalk {
        tile,
        task_lists: task_lists.collect(),
        parts,
        has_gaps,
        key_lists: 0,
        longest_list: 0,
        tasks_take_lists,
    }
}

/// Long enough to keep partial results few, and short enough to give the device enough tasks.
fn steps_for_a_task(roster: &Roster<'_>, tile: Tile, tiles: &[TileRuns]) -> usize {
    let problem = roster.problem;
    let most = tile.most_steps(problem.visibility.shape.head_size).min(problem.limits.task_steps);
    let repeats = roster.repeats.0 * roster.repeats.1;
    let part_bytes = (roster.entries.len() * repeats) as u64 * problem.record_bytes();
    let affordable = (problem.limits.state_bytes() / part_bytes).saturating_sub(1) as usize;
    let splits = (tile.wanted_tasks() / (tiles.len() * repeats)).min(affordable);
    if splits < 2 {
        return most;
    }
    let longest = tiles.iter().map(|walk| steps_of(&walk.runs, tile.step_keys)).max().unwrap_or(0);
    longest.div_ceil(splits).max(tile.least_steps()).min(most)
}

fn steps_of(runs: &[PlacedRun], step_keys: usize) -> usize {
    runs.iter().map(|placed| (placed.run.keys as usize).div_ceil(step_keys)).sum()
}

/// Divides runs evenly into groups of at most `most_steps` steps, each with its number of steps.
fn divide(
    runs: &[PlacedRun],
    step_keys: usize,
    dilation: i64,
    most_steps: usize,
) -> Vec<(Vec<Run>, usize)> {
    let total = steps_of(runs, step_keys);
    let share = total.div_ceil(total.div_ceil(most_steps));
    let mut groups: Vec<(Vec<Run>, usize)> = Vec::new();
    for &PlacedRun { mut run, .. } in runs {
        while run.keys > 0 {
            match groups.last_mut().filter(|(_, steps)| *steps < share) {
                None => groups.push(Default::default()),
                Some((group, steps)) => {
                    let keys = run.keys.min(((share - *steps) * step_keys) as u32);
                    group.push(Run { keys, ..run });
                    *steps += (keys as usize).div_ceil(step_keys);
                    run.first_slot =
                        run.first_slot.wrapping_add(keys.wrapping_mul(dilation as u32));
                    run.keys -= keys;
                }
            }
        }
    }
    groups
}

/// The listed keys of each entry.
#[derive(Default)]
struct KeyLists {
    keys: Vec<u32>,
    /// For each entry so far, where its keys start and how many they are.
    ranges: Vec<[u32; 2]>,
    previous: Range<usize>,
}

impl KeyLists {
    fn add(&mut self, entry: usize, keys: &[i64]) {
        if keys.is_empty() {
            return;
        }
        let slots = keys.iter().map(|&key| key as u32);
        // The heads of a group follow each other, and share their list.
        if !slots.clone().eq(self.keys[self.previous.clone()].iter().copied()) {
            self.previous = self.keys.len()..self.keys.len() + keys.len();
            self.keys.extend(slots);
        }
        self.ranges.resize(entry, [0, 0]);
        self.ranges.push([self.previous.start as u32, keys.len() as u32]);
    }

    /// Returns the word of the ranges and the length of the longest list.
    fn write(mut self, entries: usize, words: &mut Words) -> (u32, usize) {
        let Some(longest) = self.ranges.iter().map(|range| range[1] as usize).max() else {
            return (0, 0);
        };
        let first = words.push_words(&self.keys);
        self.ranges.resize(entries, [0, 0]);
        self.ranges.iter_mut().for_each(|range| range[0] = range[0].wrapping_add(first));
        (words.push_words(self.ranges.as_flattened()), longest)
    }
}
