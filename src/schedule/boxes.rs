//! Cuts a grid into boxes of neighbouring tokens, which see few keys between them.

use std::ops::RangeInclusive;

use super::grid::{Chunks, Grid, GridAxis};
use super::keys::FAR;

/// Loading a tile's queries and storing its results costs about as much as walking so many keys.
const KEYS_A_TILE: f64 = 32.0;

/// A grid in boxes. Under dilation, a box has the tokens of one residue class.
pub(super) struct Boxes {
    cuts: Vec<Cut>,
    end: i64,
}

/// How one axis is cut. Its lengths count the coordinates of one residue class.
#[derive(Clone, Copy)]
struct Cut {
    axis: GridAxis,
    /// The coordinate at which the first box starts.
    origin: i64,
    /// The longest side of a box.
    side: i64,
    /// No box crosses `border` or a `period` after it, since chunks start there.
    border: i64,
    period: i64,
    boxes: f64,
    /// The coordinates that a box sees.
    seen: f64,
}

impl Boxes {
    /// The boxes of at most `tokens` tokens that cover `positions` in the fewest steps.
    pub(super) fn new(
        grid: &Grid,
        positions: RangeInclusive<i64>,
        tokens: usize,
        step_keys: usize,
    ) -> Self {
        let [first, last] =
            [positions.start(), positions.end()].map(|&position| position.clamp(0, grid.end() - 1));
        let choices = grid.axes.iter().map(|&axis| {
            let slab = axis.pitch * axis.length;
            let covered = if first / slab == last / slab {
                axis.coordinate(first)..=axis.coordinate(last)
            } else {
                0..=axis.length - 1
            };
            (1..=tokens as i64).map(|side| Cut::new(axis, &covered, side)).collect()
        });
        let (choices, step_keys): (Vec<Vec<_>>, _) = (choices.collect(), step_keys as f64);
        let mut best = (f64::INFINITY, Vec::new());
        each_combination(&choices, tokens, &mut Vec::new(), &mut |cuts| {
            let boxes: f64 = cuts.iter().map(|cut| cut.boxes).product();
            let keys: f64 = cuts.iter().map(|cut| cut.seen).product();
            let cost = boxes * ((keys / step_keys).ceil() * step_keys + KEYS_A_TILE);
            if cost < best.0 {
                best = (cost, cuts.to_vec());
            }
        });
        Self { cuts: best.1, end: grid.end() }
    }

    /// The first position of the box that holds `position`, if that is on the grid.
    pub(super) fn corner_of(&self, position: i64) -> Option<i64> {
        let start = |cut: &Cut| cut.start_of(cut.axis.coordinate(position)) * cut.axis.pitch;
        (0..self.end).contains(&position).then(|| self.cuts.iter().map(start).sum())
    }
}

/// Visits each choice of one cut for every axis whose box has at most `tokens` tokens. Boxes that
/// are long on the last axis come first, since their tokens lie together in memory.
fn each_combination(
    choices: &[Vec<Cut>],
    tokens: usize,
    chosen: &mut Vec<Cut>,
    visit: &mut impl FnMut(&[Cut]),
) {
    let [outer @ .., last] = choices else { return visit(chosen) };
    for &cut in last[..tokens].iter().rev() {
        chosen.insert(0, cut);
        each_combination(outer, tokens / cut.side as usize, chosen, visit);
        chosen.remove(0);
    }
}

impl Cut {
    /// The best cut of the coordinates in `covered` into sides of at most `side`.
    fn new(axis: GridAxis, covered: &RangeInclusive<i64>, side: i64) -> Self {
        let GridAxis { length, size, dilation, .. } = axis;
        let (origin, width) = (*covered.start(), covered.end() - covered.start() + 1);
        let (classes, count) = (dilation.min(width), div_ceil(width, dilation));
        let cut = |side: i64, border: i64, period: i64, seen: i64| {
            let (head, rest) = (border.min(count), (count - border).max(0));
            let boxes = div_ceil(head, side)
                + rest / period * div_ceil(period, side)
                + div_ceil(rest % period, side);
            let (boxes, seen) = ((classes * boxes) as f64, seen.min(div_ceil(length, dilation)));
            Self { axis, origin, side, border, period, boxes, seen: seen as f64 }
        };
        let Some(Chunks { shift, before, after }) = axis.chunks else {
            return cut(side, FAR, FAR, size + side.min(count) - 1);
        };
        let (period, neighbours) = ((side / size).max(1) * size, before + after);
        let border = period - (origin - shift).rem_euclid(size);
        let aligned = cut(side.min(period), border, period, period + neighbours);
        // Where a row sees many chunks, full boxes gain more than one more chunk costs.
        let full = cut(side, FAR, FAR, side - 1 + size + neighbours);
        let is_better = 1.1 * full.boxes * full.seen < aligned.boxes * aligned.seen;
        if is_better && neighbours > 0 { full } else { aligned }
    }

    /// The first coordinate of the box that holds `x`.
    fn start_of(&self, x: i64) -> i64 {
        let (offset, dilation) = (x - self.origin, self.axis.dilation);
        let index = offset.div_euclid(dilation);
        let past_border =
            if index < self.border { index } else { (index - self.border) % self.period };
        x - past_border.rem_euclid(self.side) * dilation
    }
}

fn div_ceil(a: i64, b: i64) -> i64 {
    (a + b - 1) / b
}
