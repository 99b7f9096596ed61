//! Divides each tile's runs into tasks of bounded length, and gives those their partial results.

use std::collections::BTreeMap;

use bytemuck::Zeroable;

use super::band::{FusedWalk, Roster};
use super::geometry::MERGED_PARTS;
use super::lists::KeyLists;
use super::runs::PlacedRun;
use super::selection::{RowLimits, Selecting};
use super::tiles::TileRuns;
use super::words::{Run, Series};
use super::{TaskList, TileShape, Words};

/// Beyond this, a task in every chunk for each tile costs more than a dispatch for the lists.
const MOST_CHUNKS_WITH_LISTS: usize = 4;

/// What becomes a [`Series`]: `tasks` tasks of `steps` steps each.
pub(super) struct Share {
    pub(super) chunk: usize,
    pub(super) runs: Vec<Run>,
    pub(super) tasks: usize,
    pub(super) steps: usize,
}

impl Share {
    /// One task that walks no key.
    fn idle(chunk: usize) -> Self {
        Self { chunk, runs: vec![Run::zeroed()], tasks: 1, steps: 1 }
    }

    /// For a tile of so many lines, whose members are listed at a word.
    pub(super) fn series(
        &self,
        members: u32,
        lines: usize,
        dilation: i64,
        words: &mut Words,
    ) -> Series {
        Series {
            entries: members,
            rows: lines as u32,
            runs: words.push(&self.runs),
            steps: self.steps as u32,
            dilation: dilation as u32,
            ..Series::zeroed()
        }
    }
}

pub(super) fn assign(
    roster: &Roster<'_>,
    tile: TileShape,
    may_be_direct: bool,
    (tiles, lists, selected): (Vec<TileRuns>, KeyLists, Option<(&mut Selecting, TileShape)>),
    words: &mut Words,
) -> FusedWalk {
    let (key_lists, longest_list) = lists.write(roster.entries.len(), words);
    let chunks = roster.region.chunks();
    let tasks_take_lists =
        (1..=tile.longest_list).contains(&longest_list) && chunks <= MOST_CHUNKS_WITH_LISTS;
    let longest = tiles.iter().map(|walk| steps_of(&walk.runs, tile.step_keys)).max().unwrap_or(0);
    let most_steps = steps_for_a_task(roster, tile, (tiles.len(), longest));
    let mut next_part = vec![0; roster.entries.len()];
    // Each chunk's series, with the number of their tasks.
    let mut by_chunk = BTreeMap::<usize, Vec<(Series, usize)>>::new();
    let (mut written, mut shares) = (0, Vec::new());
    for TileRuns { entries, dilation, runs } in tiles {
        for runs in runs.chunk_by(|a, b| a.chunk == b.chunk) {
            divide(runs, tile.step_keys, dilation, most_steps, &mut shares);
        }
        // A row's undilated tile takes its list: in each chunk, in one task, which may do nothing else.
        let mut takers = Vec::new();
        for chunk in (0..chunks).filter(|_| tasks_take_lists && dilation == 1) {
            let found = shares.iter().position(|share| share.chunk == chunk && share.tasks == 1);
            takers.push(found.unwrap_or(shares.len()));
            shares.extend(found.is_none().then(|| Share::idle(chunk)));
        }
        if shares.is_empty() {
            continue;
        }
        let listed_at = write_entries(roster, tile.rows, &entries, words);
        let first_part = entries.iter().map(|&entry| next_part[entry as usize]).max().unwrap_or(0);
        let mut part = first_part + u32::from(!takers.is_empty());
        for (index, share) in shares.drain(..).enumerate() {
            let takes_lists = takers.contains(&index);
            let first_part = if takes_lists { first_part } else { part };
            let series = share.series(listed_at, entries.len(), dilation, words);
            let series = Series { first_part, takes_lists: takes_lists.into(), ..series };
            by_chunk.entry(share.chunk).or_default().push((series, share.tasks));
            part += if takes_lists { 0 } else { share.tasks as u32 };
        }
        written += entries.len() * (part - first_part) as usize;
        entries.iter().for_each(|&entry| next_part[entry as usize] = part);
    }
    let selected = selected.map_or_else(Vec::new, |(selecting, tile)| {
        let take_parts = |entries: &[u32], parts: usize| {
            let first = entries.iter().map(|&entry| next_part[entry as usize]).max().unwrap_or(0);
            entries.iter().for_each(|&entry| next_part[entry as usize] = first + parts as u32);
            written += entries.len() * parts;
            first
        };
        select(roster, selecting, tile, take_parts, words)
    });
    let list_parts = if tasks_take_lists { 0 } else { longest_list.div_ceil(tile.list_piece) };
    let parts = next_part.iter().max().map_or(0, |&parts| parts as usize).max(list_parts).max(1);
    // A list's task in a later chunk goes on from the values that the one before has left.
    let ends_in_tiles = longest_list == 0 || (tasks_take_lists && chunks == 1);
    let is_direct = may_be_direct && parts == 1 && ends_in_tiles && written > 0;
    if let Some(mut first) = by_chunk.first_entry().filter(|_| is_direct) {
        // Rows that see no key need their zeros too.
        for plane in roster.planes.iter().filter(|_| written < next_part.len()) {
            let blind = plane.clone().filter(|&entry| next_part[entry] == 0);
            for entries in Vec::from_iter(blind.map(|entry| entry as u32)).chunks(tile.rows) {
                let listed_at = write_entries(roster, tile.rows, entries, words);
                let series = Share::idle(*first.key()).series(listed_at, entries.len(), 1, words);
                first.get_mut().push((series, 1));
            }
        }
    }
    let task_lists = by_chunk.into_iter().map(|(chunk, all)| TaskList::write(chunk, all, words));
    let task_lists = task_lists.chain(selected).collect();
    let is_even = is_direct || written == parts * next_part.len();
    // Merging can pass over the last parts of an entry, which saves clearing them.
    let lack_only_last = written == next_part.iter().map(|&parts| parts as usize).sum::<usize>();
    let is_counted = !is_even && lack_only_last && parts > 1 && list_parts == 0;
    let part_counts = if is_counted { words.push_words(&next_part) } else { 0 };
    FusedWalk {
        tile,
        task_lists,
        parts,
        part_counts,
        has_gaps: !is_even && !is_counted,
        key_lists,
        longest_list,
        tasks_take_lists,
        is_direct,
    }
}

/// The dispatches of a selected part.
fn select(
    roster: &Roster<'_>,
    selecting: &mut Selecting,
    tile: TileShape,
    take_parts: impl FnMut(&[u32], usize) -> u32,
    words: &mut Words,
) -> Vec<TaskList> {
    let most_steps = steps_for_a_task(roster, tile, selecting.size_by_rows(&tile));
    let tiled = selecting.tiles_of_rows(roster, (tile, most_steps), take_parts, words);
    let limits = RowLimits { tasks: usize::MAX, tasks_a_tile: usize::MAX, may_be_direct: false };
    let lists =
        selecting.chunks().flat_map(|chunk| selecting.lists_by_rows(&tiled, chunk, &limits));
    lists.map(|(list, _)| list).collect()
}

/// Writes the entries of a tile that has room for `lines`, and returns their word.
pub(super) fn write_entries(
    roster: &Roster<'_>,
    lines: usize,
    entries: &[u32],
    words: &mut Words,
) -> u32 {
    // Unless they go head by head, a tile's entries are in the order of their rows.
    let ends = [entries[0], entries[entries.len() - 1]];
    let decisive = if roster.by_head { entries } else { &ends };
    let rows = decisive.iter().map(|&entry| roster.entries.get(entry as usize).row);
    write_members(entries, rows, entries[0], lines, words)
}

/// Writes a tile's rows or keys, and returns their word. The quad before them has the least and
/// the greatest of their `indices`, and an entry that has their item and key head.
pub(super) fn write_members(
    members: &[u32],
    indices: impl Iterator<Item = u32>,
    entry: u32,
    lines: usize,
    words: &mut Words,
) -> u32 {
    let widen = |[least, greatest]: [u32; 2], index: u32| [least.min(index), greatest.max(index)];
    let [least, greatest] = indices.fold([u32::MAX, 0], widen);
    words.push(&[least, greatest, entry]);
    if members.len() == lines {
        return words.push_words(members);
    }
    // Spare lines repeat a real one, so that every load is valid.
    let mut padded = members.to_vec();
    padded.resize(lines, members[0]);
    words.push_words(&padded)
}

/// Long enough to keep partial results few, and short enough to give the device enough tasks.
/// It is for so many tiles, of which the longest has so many steps.
fn steps_for_a_task(
    roster: &Roster<'_>,
    tile: TileShape,
    (tiles, longest): (usize, usize),
) -> usize {
    let problem = roster.problem;
    let part_bytes = roster.records() * problem.record_bytes();
    let affordable = (problem.state_budget() / part_bytes).saturating_sub(1) as usize;
    let splits =
        (tile.wanted_tasks / (tiles * roster.repeats.0 * roster.repeats.1)).min(affordable);
    // A second round of merging is a dispatch, which only a mostly idle device repays. On a cache,
    // the host would pay for it in every layer of every decoding step.
    let merges_once =
        splits <= 4 * MERGED_PARTS || problem.visibility.key_map.batch.filled().is_cache();
    let splits = if merges_once { splits.min(MERGED_PARTS) } else { splits };
    if splits < 2 {
        return tile.most_steps;
    }
    longest.div_ceil(splits).max(tile.least_steps).min(tile.most_steps)
}

pub(super) fn steps_of(runs: &[PlacedRun], step_keys: usize) -> usize {
    runs.iter().map(|placed| placed.run.steps(step_keys)).sum()
}

/// Divides one chunk's runs evenly into tasks of at most `most_steps` steps, after any earlier
/// `shares`. The tasks that lie wholly within one run make one share,
/// which keeps a schedule's size linear in its rows.
pub(super) fn divide(
    runs: &[PlacedRun],
    step_keys: usize,
    dilation: i64,
    most_steps: usize,
    shares: &mut Vec<Share>,
) {
    let total = steps_of(runs, step_keys);
    let task_steps = total.div_ceil(total.div_ceil(most_steps));
    let earlier = shares.len();
    for &PlacedRun { chunk, mut run } in runs {
        while run.keys > 0 {
            let steps = run.steps(step_keys);
            let mut take = |steps: usize| run.take_steps(steps, step_keys, dilation);
            match shares[earlier..].last_mut().filter(|share| share.steps < task_steps) {
                Some(share) => {
                    let steps = steps.min(task_steps - share.steps);
                    share.runs.push(take(steps));
                    share.steps += steps;
                }
                None => {
                    let (tasks, steps) = ((steps / task_steps).max(1), steps.min(task_steps));
                    // Room for a stripe's two edges and its middle.
                    let mut runs = Vec::with_capacity(4);
                    runs.push(take(tasks * steps));
                    shares.push(Share { chunk, runs, tasks, steps });
                }
            }
        }
    }
}
