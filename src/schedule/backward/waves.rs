//! Divides tiles into tasks, and those into waves whose sums fit the scratch memory.

use super::{Side, budget};
use crate::runtime::MOST_ADDITIONS;
use crate::schedule::runs::PlacedRun;
use crate::schedule::tasks::{Share, divide, steps_of};
use crate::schedule::words::Series;
use crate::schedule::{Roster, Words};

/// A task adds its pairs one by one to the same sums.
const MOST_PAIRS_A_LINE: usize = 2 * MOST_ADDITIONS;
/// One thread sums a tile's tasks of a wave.
const MOST_TASKS_A_TILE: usize = MOST_ADDITIONS / 2;

/// Tasks of one dispatch. What they leave is added to the gradients before the next wave runs.
#[derive(Debug)]
pub(crate) struct Wave {
    pub(crate) by_keys: bool,
    pub(crate) is_listed: bool,
    pub(crate) chunk: usize,
    /// The quad of the series that describe the tasks, and their number.
    pub(crate) series: (u32, usize),
    pub(crate) tasks: usize,
    /// The quad of the tiles, each with its tasks, and their number.
    pub(crate) tiles: (u32, usize),
    /// The most rows or keys of a task, its most steps, and the pairs that a step has for each line.
    pub(crate) lines: usize,
    pub(crate) most_steps: usize,
    pub(crate) step_pairs: usize,
    /// Of the sums of all tasks, in all repeats.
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
    series: Vec<Series>,
    tiles: Vec<[u32; 4]>,
    tasks: usize,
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
        let most_steps =
            steps_for_a_task(side, tiles, (side.tile.wanted_tasks / repeats).min(room));
        let mut fillings = vec![Filling::default()];
        for tile in tiles {
            for (series, tasks) in tile.series(side, most_steps, room.min(MOST_TASKS_A_TILE), words)
            {
                if fillings.last().is_none_or(|last| !last.has_room(&series, tasks, room)) {
                    fillings.push(Filling::default());
                }
                fillings.last_mut().into_iter().for_each(|last| last.add(series, tasks));
            }
        }
        let step_pairs = if dilation.is_some() { side.tile.step_keys } else { 1 };
        waves.extend(fillings.into_iter().map(|Filling { series, tiles, tasks }| Wave {
            by_keys,
            is_listed: dilation.is_none(),
            chunk,
            series: (words.push(&series), series.len()),
            tasks,
            tiles: (words.push(&tiles), tiles.len()),
            lines,
            step_pairs,
            most_steps: series.iter().map(|series| series.steps as usize).max().unwrap_or(0),
            bytes: task_bytes.saturating_mul(tasks as u64),
        }));
    }
    waves
}

/// Short enough for precise sums, and for the tiles to come to about `wanted_tasks`.
fn steps_for_a_task(Side { tile: shape, .. }: Side, tiles: &[&Tile], wanted_tasks: usize) -> usize {
    let steps = |tile: &&Tile| match &tile.work {
        Work::Runs(runs, _) => steps_of(runs, shape.step_keys),
        Work::Lists { .. } => 0,
    };
    let longest = tiles.iter().map(steps).max().unwrap_or(0);
    let even = longest.div_ceil((wanted_tasks / tiles.len()).max(1)).max(shape.least_steps);
    even.min(shape.most_steps).min(MOST_PAIRS_A_LINE / shape.step_keys)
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
        let series = |runs, steps: usize, dilation: i64| Series {
            entries: self.members,
            rows: self.lines as u32,
            runs,
            steps: steps as u32,
            dilation: dilation as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        let (runs, dilation) = match self.work {
            Work::Lists { starts, longest } => return vec![(series(starts, longest, 1), 1)],
            Work::Runs(ref runs, dilation) => (runs, dilation),
        };
        let mut all = Vec::new();
        for Share { mut runs, mut tasks, steps, .. } in
            divide(runs, side.tile.step_keys, dilation, most_steps)
        {
            // A share of several tasks has one run.
            while tasks > most_tasks {
                let first = runs[0].take_steps(most_tasks * steps, side.tile.step_keys, dilation);
                all.push((series(words.push(&[first]), steps, dilation), most_tasks));
                tasks -= most_tasks;
            }
            all.push((series(words.push(&runs), steps, dilation), tasks));
        }
        all
    }
}

impl Filling {
    fn has_room(&self, series: &Series, tasks: usize, room: usize) -> bool {
        let of_tile = self.tiles.last().filter(|tile| tile[0] == series.entries);
        let of_tile = of_tile.map_or(0, |&[.., first, end]| (end - first) as usize);
        self.tasks + tasks <= room && of_tile + tasks <= MOST_TASKS_A_TILE
    }

    fn add(&mut self, series: Series, tasks: usize) {
        let [first_task, end] = [self.tasks, self.tasks + tasks].map(|task| task as u32);
        match self.tiles.last_mut().filter(|tile| tile[0] == series.entries) {
            Some(tile) => tile[3] = end,
            None => self.tiles.push([series.entries, series.rows, first_task, end]),
        }
        self.series.push(Series { first_task, ..series });
        self.tasks += tasks;
    }
}
