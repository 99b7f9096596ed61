//! The tasks of one dispatch, in the order in which they start.

use std::cmp::Reverse;

use super::words::Series;
use super::{SelectedTasks, Words};

/// About as many tasks as a large GPU runs at once.
const RUNNING_TASKS: usize = 256;

/// The tasks on one chunk of keys.
#[derive(Debug)]
pub(crate) struct TaskList {
    pub(crate) chunk: usize,
    /// The quad of the series that describe the tasks, and their number.
    pub(crate) series: (u32, usize),
    /// Of each repeat.
    pub(crate) tasks: usize,
    pub(crate) most_steps: usize,
    /// The repeats that take turns with their tasks. With more, the last long task starts sooner,
    /// and with fewer, more of the running tasks read the same keys.
    pub(crate) bundle: usize,
    /// For a selected part. Its series then count from the start of each sheet.
    pub(crate) selected: Option<SelectedTasks>,
}

impl TaskList {
    /// Writes series, each of which comes with the number of its tasks. The longest go first, so
    /// that short ones fill the device at the end.
    pub(super) fn write(chunk: usize, mut all: Vec<(Series, usize)>, words: &mut Words) -> Self {
        all.sort_by_key(|(series, _)| Reverse(series.steps));
        let (mut tasks, mut steps) = (0, 0);
        let numbered = all.iter().map(|&(series, count)| {
            let first_task = tasks as u32;
            (tasks, steps) = (tasks + count, steps + count * series.steps as usize);
            Series { first_task, ..series }
        });
        let series = (words.push(&Vec::from_iter(numbered)), all.len());
        let most_steps = all.first().map_or(0, |(series, _)| series.steps as usize);
        let is_even = 2 * tasks * most_steps <= 3 * steps;
        let bundle = if is_even { 1 } else { (RUNNING_TASKS * most_steps).div_ceil(steps) };
        Self { chunk, series, tasks, most_steps, bundle, selected: None }
    }
}
