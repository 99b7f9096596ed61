//! Divides tiles into tasks, and those into waves whose sums fit the scratch memory.

use bytemuck::Zeroable;

use super::{Side, budget};
use crate::runtime::MOST_ADDITIONS;
use crate::schedule::runs::PlacedRun;
use crate::schedule::tasks::{Share, divide, steps_of};
use crate::schedule::words::Series;
use crate::schedule::{Roster, TaskList, TileShape, Words};

/// One thread sums a tile's tasks of a wave.
pub(super) const MOST_TASKS_A_TILE: usize = MOST_ADDITIONS / 2;
/// No task should take more than so many times its even share of a wave.
const MOST_SHARES: usize = 4;

/// Tasks of one dispatch. What they leave is added to the gradients before the next wave runs.
#[derive(Debug)]
pub(crate) struct Wave {
    pub(crate) by_keys: bool,
    pub(crate) is_listed: bool,
    /// Whether some task may write the gradients itself.
    pub(crate) has_direct_tasks: bool,
    pub(crate) list: TaskList,
    /// The tasks of each repeat that have room to leave sums.
    pub(crate) parts: usize,
    /// The quad of the tiles whose tasks leave sums, each with those tasks, and their number.
    pub(crate) tiles: (u32, usize),
    /// The most rows or keys of a task, and the pairs that a step has for each.
    pub(crate) lines: usize,
    pub(crate) step_pairs: usize,
    /// The rows or keys of all tasks of one repeat, as far as the host knows them.
    pub(crate) all_lines: usize,
    /// Of the sums that tasks leave, in all repeats.
    pub(super) bytes: u64,
}

/// Tiles of one class have no row or key in common, and so can be in one wave.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Class {
    pub(super) chunk: usize,
    /// Lists have none.
    pub(super) dilation: Option<i64>,
    pub(super) batch: usize,
}

/// Rows that walk keys, or keys that walk rows.
pub(super) struct Tile {
    pub(super) class: Class,
    /// The word at which they are listed.
    pub(super) members: u32,
    pub(super) lines: usize,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// With their stride.
    Runs(Vec<PlacedRun>, i64),
    /// With the word at which each member has the start of its list.
    Lists { starts: u32, longest: usize },
}

/// A wave while it is being filled.
#[derive(Default)]
struct Filling {
    /// Each with the number of its tasks.
    series: Vec<(Series, usize)>,
    tiles: Vec<[u32; 4]>,
    parts: usize,
}

pub(super) fn divide_all(
    roster: &Roster<'_>,
    side: Side,
    by_keys: bool,
    tiles: &[Tile],
    words: &mut Words,
) -> Vec<Wave> {
    let mut tiles: Vec<_> = tiles.iter().collect();
    tiles.sort_by_key(|tile| tile.class);
    let (repeats, mut waves) = (roster.repeats.0 * roster.repeats.1, Vec::new());
    for tiles in tiles.chunk_by(|a, b| a.class == b.class) {
        let Class { chunk, dilation, .. } = tiles[0].class;
        let lines = tiles.iter().map(|tile| tile.lines).max().unwrap_or(0);
        let task_bytes = (lines as u64 * side.line_bytes()).saturating_mul(repeats as u64);
        let room = (budget(roster.problem) / task_bytes).max(1) as usize;
        let steps = tiles.iter().map(|tile| match &tile.work {
            Work::Runs(runs, _) => steps_of(runs, side.tile.step_keys),
            Work::Lists { .. } => 0,
        });
        let most_steps = steps_for_a_task(side.tile, &Vec::from_iter(steps), repeats, room);
        let (mut full, mut filling) = (Vec::new(), Filling::default());
        for tile in tiles {
            let all = tile.series(side, most_steps, room.min(MOST_TASKS_A_TILE), words);
            if let [(series, 1)] = all[..]
                && side.is_direct
                && dilation.is_some()
            {
                filling.series.push((Series { first_part: Series::DIRECT, ..series }, 1));
                continue;
            }
            for (series, tasks) in all {
                if !filling.has_room(&series, tasks, room) {
                    full.push(std::mem::take(&mut filling));
                }
                filling.add(series, tasks);
            }
        }
        waves.extend(full.into_iter().chain([filling]).map(|Filling { series, tiles, parts }| {
            Wave {
                by_keys,
                is_listed: dilation.is_none(),
                has_direct_tasks: series.iter().any(|(own, _)| own.first_part == Series::DIRECT),
                all_lines: series.iter().map(|(series, tasks)| series.rows as usize * tasks).sum(),
                list: TaskList::write(chunk, series, words),
                parts,
                tiles: (words.push(&tiles), tiles.len()),
                lines,
                step_pairs: if dilation.is_some() { side.tile.step_keys } else { 1 },
                bytes: task_bytes.saturating_mul(parts as u64),
            }
        }));
    }
    waves
}

/// Short enough for tiles of so many `steps` to fill the device, as far as the `room` for tasks' sums allows.
pub(super) fn steps_for_a_task(
    tile: TileShape,
    steps: &[usize],
    repeats: usize,
    room: usize,
) -> usize {
    let TileShape { wanted_tasks, least_steps, most_steps, .. } = tile;
    let (longest, all) = (steps.iter().copied().max().unwrap_or(0), steps.iter().sum::<usize>());
    let splits = ((wanted_tasks / repeats).min(room) / steps.len()).max(1);
    let bearable = (MOST_SHARES * all).saturating_mul(repeats).div_ceil(wanted_tasks);
    longest.div_ceil(splits).min(bearable).max(least_steps).min(most_steps)
}

impl Tile {
    /// Its series, each with the number of its tasks, which is at most `most_tasks`.
    fn series(
        &self,
        side: Side,
        most_steps: usize,
        most_tasks: usize,
        words: &mut Words,
    ) -> Vec<(Series, usize)> {
        let (runs, dilation) = match self.work {
            Work::Runs(ref runs, dilation) => (runs, dilation),
            Work::Lists { starts, longest } => {
                let (entries, rows, steps) = (self.members, self.lines as u32, longest as u32);
                let series = Series { entries, rows, runs: starts, steps, ..Series::zeroed() };
                return vec![(series, 1)];
            }
        };
        let mut all = Vec::new();
        let mut add = |share: Share| {
            all.push((share.series(self.members, self.lines, dilation, words), share.tasks));
        };
        let mut divided = Vec::new();
        divide(runs, side.tile.step_keys, dilation, most_steps, &mut divided);
        for mut share in divided {
            // A share of several tasks has one run.
            while share.tasks > most_tasks {
                let steps = most_tasks * share.steps;
                let runs = vec![share.runs[0].take_steps(steps, side.tile.step_keys, dilation)];
                add(Share { runs, tasks: most_tasks, ..share });
                share.tasks -= most_tasks;
            }
            add(share);
        }
        all
    }
}

impl Filling {
    fn has_room(&self, series: &Series, tasks: usize, room: usize) -> bool {
        let of_tile = self.tiles.last().filter(|tile| tile[0] == series.entries);
        let of_tile = of_tile.map_or(0, |&[.., first, end]| (end - first) as usize);
        self.parts + tasks <= room && of_tile + tasks <= MOST_TASKS_A_TILE
    }

    fn add(&mut self, series: Series, tasks: usize) {
        let [first_part, end] = [self.parts, self.parts + tasks].map(|part| part as u32);
        match self.tiles.last_mut().filter(|tile| tile[0] == series.entries) {
            Some(tile) => tile[3] = end,
            None => self.tiles.push([series.entries, series.rows, first_part, end]),
        }
        self.series.push((Series { first_part, ..series }, tasks));
        self.parts += tasks;
    }
}
