//! Tiles of a cohort's rows, which walk the keys of its list.

use std::ops::Range;

use super::{Selecting, Way};
use crate::runtime::pieces;
use crate::schedule::tasks::write_entries;
use crate::schedule::{Roster, TaskList, TileShape, Words};

/// The tiles of one dispatch. Each has the same number of tasks, of which short lists leave some idle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowTiles {
    /// The quad of the first. Each has the word of its entries, their number, its cohort and its first part.
    pub(crate) first: u32,
    pub(crate) tasks_a_tile: usize,
    /// Of each tile's tasks on this chunk, and of all its tasks, those that earlier dispatches had.
    pub(crate) first_task: usize,
    pub(crate) first_part: usize,
}

/// All of a band's tiles.
pub(in crate::schedule) struct Tiled {
    shape: TileShape,
    first: u32,
    pub(in crate::schedule) lines: Vec<usize>,
    /// Of each tile on each chunk.
    tasks: usize,
    task_steps: usize,
}

/// Of one dispatch.
pub(in crate::schedule) struct RowLimits {
    pub(in crate::schedule) tasks: usize,
    pub(in crate::schedule) tasks_a_tile: usize,
    pub(in crate::schedule) may_be_direct: bool,
}

const UNPLACED: Way =
    Way::ByRows(RowTiles { first: 0, tasks_a_tile: 0, first_task: 0, first_part: 0 });

impl Selecting {
    /// The number of tiles, and the steps of the longest list.
    pub(in crate::schedule) fn size_by_rows(&self, tile: &TileShape) -> (usize, usize) {
        let tiles = self.entries_of_cohorts().map(|entries| entries.len().div_ceil(tile.rows));
        let keys = self.selection.most_kept * self.selection.lists.block;
        (tiles.sum(), keys.div_ceil(tile.step_keys))
    }

    pub(in crate::schedule) fn most_lines(&self, tile: &TileShape) -> usize {
        self.selection.cohort_entries.min(tile.rows)
    }

    /// Writes the tiles, for tasks of at most so many steps. `take_parts` gets a tile's entries and the
    /// number of its tasks, and returns the first one's part.
    pub(in crate::schedule) fn tiles_of_rows(
        &self,
        roster: &Roster<'_>,
        (shape, most_steps): (TileShape, usize),
        mut take_parts: impl FnMut(&[u32], usize) -> u32,
        words: &mut Words,
    ) -> Tiled {
        let (_, steps) = self.size_by_rows(&shape);
        let step_bytes = self.task_bytes(&shape, &UNPLACED, 1);
        let fitting = (roster.problem.selection_budget() / 4 / step_bytes).max(1) as usize;
        let tasks = steps.div_ceil(most_steps.min(fitting));
        let mut tiles = Vec::new();
        for (cohort, entries) in (0..).zip(self.entries_of_cohorts()) {
            for entries in entries.chunks(shape.rows) {
                let listed_at = write_entries(roster, shape.rows, entries, words);
                let first_part = take_parts(entries, tasks * self.chunks.len());
                tiles.push([listed_at, entries.len() as u32, cohort, first_part]);
            }
        }
        let lines = tiles.iter().map(|tile| tile[1] as usize).collect();
        Tiled { shape, first: words.push(&tiles), lines, tasks, task_steps: steps.div_ceil(tasks) }
    }

    /// The dispatches on one chunk, each with the tiles that it takes.
    pub(in crate::schedule) fn lists_by_rows(
        &mut self,
        tiled: &Tiled,
        chunk: usize,
        limits: &RowLimits,
    ) -> Vec<(TaskList, Range<usize>)> {
        let fitting = self.budget / self.task_bytes(&tiled.shape, &UNPLACED, tiled.task_steps);
        let (room, mut lists) = (limits.tasks.min(fitting as usize).max(1), Vec::new());
        for tasks in pieces(0..tiled.tasks, room.min(limits.tasks_a_tile)) {
            for tiles in pieces(0..tiled.lines.len(), room / tasks.len()) {
                let way = Way::ByRows(RowTiles {
                    first: tiled.first + tiles.start as u32,
                    tasks_a_tile: tasks.len(),
                    first_task: tasks.start,
                    first_part: (chunk - self.chunks.start) * tiled.tasks + tasks.start,
                });
                let sizes = [tiles.len() * tasks.len(), tiled.task_steps];
                let is_direct = limits.may_be_direct && tasks.len() == 1;
                lists.push((self.list(chunk, (tiled.shape, way), sizes, is_direct), tiles));
            }
        }
        lists
    }
}
