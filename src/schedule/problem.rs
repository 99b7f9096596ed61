//! What the scheduler is given: a call, its kernels' sizes, and the memory that it may use.

use std::ops::Range;

use super::region::{Axes, Axis, Region};
use super::{Geometry, Lists, Order, Visibility};
use crate::error::{Error, Result};
use crate::runtime::Limits;
use crate::spec::Shape;
use crate::tensor::Layout;

pub(super) const MIB: u64 = 1 << 20;
/// The rows of the largest tile. Regions are cut at multiples of it.
const TILE_ROWS: usize = 64;
/// All that a record keeps where its task writes the output.
pub(super) const SOFTMAX_BYTES: u64 = 16;

#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) visibility: Visibility,
    /// The call computes `rows` rows from `first_row`, and its tensors hold only those.
    pub(crate) first_row: usize,
    pub(crate) rows: usize,
    pub(crate) tensors: Vec<(Layout, Axes)>,
    pub(crate) lists: Option<Lists>,
    /// The forms that have been compiled. Any of them gives right results.
    pub(crate) forms: Vec<Geometry>,
    pub(crate) limits: Limits,
}

/// The bytes that a band needs of each kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Needs {
    /// Partial results.
    pub(crate) state: u64,
    /// What the terms keep between their passes and their hooks.
    pub(crate) tables: u64,
    /// Of those, the copies of whole inputs, which no cut makes smaller.
    pub(crate) copies: u64,
    /// Of those, the tables for each key, which each cut of the rows would have computed again.
    pub(crate) key_tables: u64,
    /// The staged kernel's matrix.
    pub(crate) scores: u64,
    /// What the backward pass knows of each record.
    pub(crate) prepared: u64,
    pub(crate) schedule: u64,
    /// What the device makes of a selected part's lists.
    pub(crate) selection: u64,
}

impl Needs {
    /// With the copy of the schedule that it follows.
    pub(crate) fn whole_selection(&self) -> u64 {
        if self.selection > 0 { self.schedule.saturating_add(self.selection) } else { 0 }
    }

    /// What a cut can save of the tables, and its budget where that is usually `budget`.
    pub(super) fn of_tables(&self, region: &Region, budget: u64) -> (u64, u64) {
        let is_one_plane = region.items.len() * region.heads().len() == 1;
        let budget = match self.key_tables {
            0 => budget,
            bytes => (32 * MIB).max(if is_one_plane { 2 * bytes + MIB } else { 0 }),
        };
        (self.tables - self.copies, budget)
    }
}

impl Problem {
    /// The narrowest form that suits so many rows on each key head, or else the widest.
    pub(super) fn form_for(&self, rows: usize) -> usize {
        let most_rows = |&form: &usize| match self.forms[form].order {
            Order::Staged => usize::MAX,
            Order::Tiled(tile) => tile.most_rows,
        };
        let forms = || 0..self.forms.len();
        let suiting = forms().filter(|form| rows <= most_rows(form)).min_by_key(most_rows);
        suiting.or_else(|| forms().max_by_key(most_rows)).unwrap_or_default()
    }

    /// One partial result: the weighted values, and a quad for the softmax.
    pub(super) fn record_bytes(&self) -> u64 {
        16 * (self.visibility.shape.value_size.div_ceil(4) as u64 + 1)
    }

    /// What so many records need, with room for so many partial results each.
    pub(super) fn needs(&self, records: u64, parts: usize) -> Needs {
        let is_staged = self.forms.iter().any(Geometry::is_staged);
        let keys = self.visibility.shape.keys;
        let quads = keys.div_ceil(4).max(1) as u64;
        let marks = self.lists.filter(|_| is_staged).map_or(0, |lists| lists.mark_words(keys));
        Needs {
            state: records.saturating_mul(parts as u64 * self.record_bytes()),
            scores: if is_staged { records.saturating_mul(16 * quads) } else { 0 },
            selection: records.saturating_mul(4 * marks as u64),
            ..Needs::default()
        }
    }

    pub(super) fn least_needs(&self, region: &Region) -> Needs {
        let listed = self.visibility.attention.pattern.listed_keys();
        let may_be_direct = |form: &Geometry| match form.order {
            Order::Tiled(tile) => form.writes_output && listed <= tile.longest_list,
            Order::Staged => false,
        };
        if self.forms.iter().any(may_be_direct) {
            Needs { state: region.records().saturating_mul(SOFTMAX_BYTES), ..Needs::default() }
        } else {
            self.needs(region.records(), 1)
        }
    }

    /// The partial results of a band: enough rows to fill a large GPU.
    pub(super) fn state_budget(&self) -> u64 {
        self.limits.binding_bytes.min(16 * MIB)
    }

    /// The largest regions in which each tensor fits a binding.
    pub(super) fn regions(&self) -> Vec<Region> {
        let (shape, slots) = (&self.visibility.shape, self.visibility.key_map.attended_slots());
        let regions =
            Region::fitting(shape, self.rows, slots, &self.tensors, self.limits.tensor_bytes());
        if !shape.is_packed {
            return regions;
        }
        // Single steps would leave most of a prompt's tile idle.
        let by_form = |region: &Region| {
            let mut own = vec![region.clone(); self.forms.len()];
            (0..).zip(&mut own).for_each(|(form, region)| region.form = Some(form));
            own
        };
        regions.iter().flat_map(by_form).filter_map(|region| self.narrowed(region)).collect()
    }

    /// A region of a packed batch with only the items that have some of its rows, and only their rows.
    fn narrowed(&self, region: Region) -> Option<Region> {
        if region.form.is_none() {
            return Some(region);
        }
        let mut items =
            region.items.clone().filter(|&item| !self.rows_of(&region, item).is_empty());
        let first = items.next()?;
        let last = items.next_back().unwrap_or(first);
        let rows = self.rows_of(&region, first).start..self.rows_of(&region, last).end;
        Some(region.with(first..last + 1, rows))
    }

    /// The rows of an item that a region takes.
    pub(super) fn rows_of(&self, region: &Region, item: usize) -> Range<usize> {
        let Some(form) = region.form else { return region.rows.clone() };
        let own = self.visibility.rows(item);
        if self.form_for(own.len() * region.members.len()) != form {
            return 0..0;
        }
        own.start.max(region.rows.start)..own.end.min(region.rows.end)
    }

    /// The region in smaller ones, if it needs more than its budgets.
    pub(super) fn cut_to_fit(&self, region: &Region, needs: Needs) -> Result<Option<Vec<Region>>> {
        let Shape { batch, heads, queries, keys, .. } = self.visibility.shape;
        // Rows with very many keys have many parts, and would otherwise make tiny regions.
        let has_many_parts = needs.state / 16 > self.needs(region.records(), 1).state;
        let state_budget = self.state_budget() * if has_many_parts { 2 } else { 1 };
        // Tables stay at an eighth of what all the scores would take.
        let pairs = [batch, heads, queries, keys].into_iter().fold(1, usize::saturating_mul);
        let table_budget = (pairs as u64 / 2).clamp(MIB / 4, 32 * MIB);
        // Rows come first, since all heads and items then share one schedule.
        let mut cuts = [(Axis::Row, self.spread_rows()), (Axis::Item, 1), (Axis::Head, 1)];
        cuts.rotate_left(usize::from(needs.key_tables > 0));
        self.cut(
            region,
            needs,
            &[(needs.state, state_budget), needs.of_tables(region, table_budget)],
            cuts,
        )
    }

    /// The fewest rows that keep tiles full. Those of a dilated window take their rows from far apart.
    pub(super) fn spread_rows(&self) -> usize {
        TILE_ROWS.saturating_mul(self.visibility.row_spread())
    }

    /// Makes the first of `cuts` that it can, each in units of an axis, if some need is past its budget.
    pub(super) fn cut(
        &self,
        region: &Region,
        needs: Needs,
        budgets: &[(u64, u64)],
        cuts: [(Axis, usize); 3],
    ) -> Result<Option<Vec<Region>>> {
        let binding = self.limits.binding_bytes;
        let Needs { state, tables, scores, prepared, schedule, .. } = needs;
        let largest = state.max(tables).max(scores).max(prepared).max(schedule);
        let largest = largest.max(needs.whole_selection());
        // Tables by key have a line for each item and slot, though a packed item sees only its own.
        let has_sequences = self.visibility.key_map.has_sequences();
        let narrowed = |all: Vec<_>| all.into_iter().filter_map(|own| self.narrowed(own)).collect();
        if has_sequences && needs.key_tables > 0 && region.items.len() > 1 {
            return Ok(region.cut(Axis::Item, 1, f64::INFINITY).map(narrowed));
        }
        let shares = budgets
            .iter()
            .copied()
            .chain([(needs.selection, self.selection_budget()), (largest, binding)]);
        let excess = shares.map(|(need, budget)| need as f64 / budget as f64).fold(0.0, f64::max);
        if excess <= 1.0 {
            return Ok(None);
        }
        let single_rows = (largest > binding).then_some((Axis::Row, 1));
        let mut cuts = cuts.into_iter().chain([(Axis::Row, TILE_ROWS)]).chain(single_rows);
        match cuts.find_map(|(axis, unit)| region.cut(axis, unit, excess)) {
            None if largest > binding => {
                let expected = format!("at most one binding, {binding} bytes");
                Err(Error::limit("the scratch memory of one row", expected, largest))
            }
            smaller => Ok(smaller.map(narrowed)),
        }
    }
}
