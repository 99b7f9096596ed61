//! Decides which pairs each dispatch visits. It is pure Rust, and is tested without a device.
//!
//! A call is cut into [regions](Region) that fit the device's bindings. A region's rows form up to
//! two [bands](Band), whose schedules spell out every key to visit, so kernels know no patterns.

mod band;
mod fused;
mod geometry;
mod keys;
mod problem;
mod random;
mod region;
mod rows;
mod runs;
mod staged;
#[cfg(test)]
mod tests;
mod visibility;
mod words;

use band::Roster;
pub(crate) use band::{Band, FusedWalk, Walk};
pub(crate) use geometry::{LOOP_BUDGET, ProductTile, Target, Tile};
pub(crate) use problem::{KernelShapes, Limits, Problem, Scratch};
pub(crate) use region::{Axes, Axis, Region};
pub(crate) use rows::RowReader;
pub(crate) use visibility::Visibility;
use words::Words;

use crate::{Error, Result};

/// Hands each band of a call to `emit`, with the bytes of its schedule.
pub(crate) fn schedule(
    problem: &Problem,
    mut emit: impl FnMut(Band, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut pending = vec![Region::whole(&problem.visibility.shape, problem.rows)];
    while let Some(region) = pending.pop() {
        if region.records() == 0 {
            continue;
        }
        // What is known without a schedule comes first, since a schedule that does not fit is waste.
        let least = problem.least_scratch(&region);
        let mut axis =
            problem.oversized_axis(&region).or_else(|| problem.axis_to_fit(&region, least, 0));
        let mut scheduled = Vec::new();
        for is_global in [false, true] {
            if axis.is_none()
                && let Some((band, words)) = schedule_band(problem, &region, is_global)?
            {
                let (scratch, size) = (band.scratch(problem), words.bytes().len() as u64);
                axis = problem.axis_to_fit(&region, scratch, size);
                let (needed, limit) = (scratch.largest().max(size), problem.limits.binding_bytes);
                if axis.is_none() && needed > limit {
                    let expected = format!("at most one binding, {limit} bytes");
                    return Err(Error::limit("the scratch memory of one row", expected, needed));
                }
                scheduled.push((band, words));
            }
        }
        match axis {
            Some(axis) => pending.extend(region.halve(axis).into_iter().rev()),
            None => {
                scheduled.into_iter().try_for_each(|(band, words)| emit(band, words.bytes()))?
            }
        }
    }
    Ok(())
}

fn schedule_band(
    problem: &Problem,
    region: &Region,
    is_global: bool,
) -> Result<Option<(Band, Words)>> {
    if is_global && !problem.visibility.attention.pattern.has_global_part() {
        return Ok(None);
    }
    let mut roster = Roster::new(problem, region, is_global);
    if roster.entries.is_empty() {
        return Ok(None);
    }
    let mut words = Words::default();
    words.push(&roster.entries);
    let walk = if problem.kernels.is_staged() {
        Walk::Staged(staged::schedule(&mut roster, &mut words)?)
    } else {
        Walk::Fused(fused::schedule(&mut roster, &mut words)?)
    };
    Ok(Some((roster.finish(is_global, &mut words, walk), words)))
}
