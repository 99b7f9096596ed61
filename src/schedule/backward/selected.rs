//! The waves of a selected part, whose tasks the device writes.

use super::waves::{MOST_TASKS_A_TILE, steps_for_a_task};
use super::{Backward, Side, Wave, budget};
use crate::schedule::selection::{RowLimits, Selecting};
use crate::schedule::{Roster, TaskList, TileShape, Words};

/// Each chunk's waves follow each other, so that its lists are sorted once.
pub(super) fn waves(
    backward: &Backward,
    roster: &Roster<'_>,
    selecting: &mut Selecting,
    words: &mut Words,
) -> Vec<Wave> {
    let repeats = roster.repeats.0 * roster.repeats.1;
    let task_bytes = |side: &Side, lines: usize| {
        (lines as u64 * side.line_bytes()).saturating_mul(repeats as u64)
    };
    let room =
        |side: &Side, lines| (budget(roster.problem) / task_bytes(side, lines)).max(1) as usize;
    let with_tile = |side: Option<Side>| Some((side?, side?.selected?));

    let by_rows = with_tile(backward.by_rows).map(|(side, tile)| {
        let ((tiles, steps), lines) = (selecting.size_by_rows(&tile), selecting.most_lines(&tile));
        let tasks = room(&side, lines);
        let most_steps = steps_for_a_task(tile, &vec![steps; tiles], repeats, tasks);
        let limits =
            RowLimits { tasks, tasks_a_tile: MOST_TASKS_A_TILE, may_be_direct: side.is_direct };
        (side, selecting.tiles_of_rows(roster, (tile, most_steps), |_, _| 0, words), lines, limits)
    });
    let by_keys = with_tile(backward.by_keys).map(|(side, tile)| {
        let lines = side.fitting(tile.rows, roster.problem);
        (
            side,
            selecting.clusters_of_keys(
                roster,
                (tile, lines),
                [room(&side, lines), MOST_TASKS_A_TILE],
            ),
        )
    });

    let wave = |side: &Side, list: TaskList, lines, leaves_sums: bool| {
        let parts = if leaves_sums { list.tasks } else { 0 };
        let selected = list.selected.as_ref();
        Wave {
            by_keys: false,
            is_listed: false,
            has_direct_tasks: selected.is_some_and(|own| own.is_direct),
            parts,
            tiles: (selected.map_or(0, |own| own.areas.tiles as u32), parts),
            lines,
            step_pairs: side.selected.map_or(0, |tile: TileShape| tile.step_keys),
            all_lines: 0,
            bytes: task_bytes(side, lines).saturating_mul(parts as u64),
            list,
        }
    };
    let mut waves = Vec::new();
    for chunk in selecting.chunks() {
        if let Some((side, tiled, lines, limits)) = &by_rows {
            for (list, tiles) in selecting.lists_by_rows(tiled, chunk, limits) {
                let leaves_sums = !side.is_direct || list.tasks > tiles.len();
                let all_lines = tiled.lines[tiles].iter().sum();
                waves.push(Wave { all_lines, ..wave(side, list, *lines, leaves_sums) });
            }
        }
        if let Some((side, clustered)) = &by_keys {
            for (list, may_split) in selecting.lists_by_keys(clustered, chunk, side.is_direct) {
                let leaves_sums = !side.is_direct || may_split;
                waves.push(Wave {
                    by_keys: true,
                    ..wave(side, list, clustered.lines(), leaves_sums)
                });
            }
        }
    }
    waves
}
