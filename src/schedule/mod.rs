//! Decides which pairs each dispatch visits. It knows no position scheme and no particular kernel.
//!
//! A call is cut into [regions](Region) that fit the device's bindings. A region's rows form up to
//! two [bands](Band), whose schedules spell out every key to visit, so kernels know no patterns.

mod backward;
mod band;
mod boxes;
mod choosable;
mod drafts;
mod draw_limit;
mod entries;
mod geometry;
mod grid;
mod key_map;
mod keys;
mod lists;
mod problem;
mod random;
mod region;
mod rows;
mod runs;
mod selection;
mod staged;
mod stripe;
mod task_list;
mod tasks;
#[cfg(test)]
mod tests;
mod tiles;
mod visibility;
mod words;

pub(crate) use backward::{Backward, Side, Wave};
use band::Roster;
pub(crate) use band::{Band, FusedWalk, Walk};
pub(crate) use choosable::Choosable;
pub(crate) use drafts::Drafts;
pub(crate) use geometry::{Geometry, Order, TileShape, merge_rounds};
pub(crate) use problem::{Needs, Problem};
pub(crate) use region::{Axes, Axis, Region};
pub(crate) use rows::RowReader;
use selection::Selecting;
pub(crate) use selection::{
    HELD_NUMBERS, KeyClusters, Lists, RowTiles, SelectedTasks, Selection, Way,
};
pub(crate) use task_list::TaskList;
pub(crate) use visibility::Visibility;
pub(crate) use words::Words;

use crate::error::Result;

/// Hands each band of a call to `emit`, with its schedule and what `lay_out` made for it.
///
/// `lay_out` may add to the schedule, and returns the band's needs with those of its terms.
pub(crate) fn schedule<T>(
    problem: &Problem,
    lay_out: impl Fn(&Band, &mut Words) -> Result<(Needs, T)>,
    emit: impl FnMut(Band, T, &[u8]) -> Result<()>,
) -> Result<()> {
    schedule_with(&Forward, problem, lay_out, emit)
}

/// How the bands of the forward or the backward pass are made.
pub(crate) trait Scheduler {
    /// The region in smaller ones, if it is too large. With no `needs`, it has not been scheduled yet.
    fn cut_to_fit(
        &self,
        problem: &Problem,
        region: &Region,
        needs: Option<Needs>,
    ) -> Result<Option<Vec<Region>>>;

    fn band(
        &self,
        problem: &Problem,
        region: &Region,
        is_global: bool,
    ) -> Result<Option<(Band, Words)>>;
}

/// As [`schedule`], for either pass.
pub(crate) fn schedule_with<T>(
    scheduler: &impl Scheduler,
    problem: &Problem,
    lay_out: impl Fn(&Band, &mut Words) -> Result<(Needs, T)>,
    mut emit: impl FnMut(Band, T, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut pending = problem.regions();
    pending.reverse();
    'regions: while let Some(region) = pending.pop() {
        // What is known without a schedule comes first, since a schedule that does not fit is waste.
        if let Some(smaller) = scheduler.cut_to_fit(problem, &region, None)? {
            pending.extend(smaller.into_iter().rev());
            continue;
        }
        let mut scheduled = Vec::new();
        for is_global in [false, true] {
            let Some((band, mut words)) = scheduler.band(problem, &region, is_global)? else {
                continue;
            };
            let (needs, laid_out) = lay_out(&band, &mut words)?;
            let needs = Needs { schedule: words.bytes().len() as u64, ..needs };
            if let Some(smaller) = scheduler.cut_to_fit(problem, &region, Some(needs))? {
                pending.extend(smaller.into_iter().rev());
                continue 'regions;
            }
            scheduled.push((Band { needs, ..band }, laid_out, words));
        }
        for (band, laid_out, words) in scheduled {
            emit(band, laid_out, words.bytes())?;
        }
    }
    Ok(())
}

struct Forward;

impl Scheduler for Forward {
    fn cut_to_fit(
        &self,
        problem: &Problem,
        region: &Region,
        needs: Option<Needs>,
    ) -> Result<Option<Vec<Region>>> {
        problem.cut_to_fit(region, needs.unwrap_or_else(|| problem.least_needs(region)))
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
        let form =
            problem.form_for(roster.planes.iter().map(|plane| plane.len()).max().unwrap_or(0));
        let walk = match problem.forms[form].order {
            Order::Staged => {
                Walk::Staged(staged::schedule(&mut roster, &mut words)?, problem.lists)
            }
            Order::Tiled(tile) => {
                let (tiles, lists) = tiles::sweep(&mut roster, tile, &mut words)?;
                let mut selecting = Selecting::start(&mut roster, &mut words)?;
                let selected = selecting.as_mut().zip(problem.forms[form].selected);
                let may_be_direct = problem.forms[form].writes_output;
                let work = (tiles, lists, selected);
                let walk = tasks::assign(&roster, tile, may_be_direct, work, &mut words);
                roster.selection = selecting.map(|selecting| selecting.finish(&mut words));
                Walk::Fused(walk)
            }
        };
        Ok(Some((roster.finish(is_global, form, &mut words, walk), words)))
    }
}
