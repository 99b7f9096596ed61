//! Where the rows of a layer's heads stand.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array3;

use super::call::Operands;
use super::{Layer, Projection};
use crate::ops::{Angles, Append, Mark, Placement, Pool};
use crate::runtime::View;
use crate::tensor::{Layout, Window};

#[derive(Clone)]
pub(super) struct Rows<'a> {
    pub(super) operands: &'a Operands<View>,
    /// The position of each item's first, or of all items'.
    firsts: Vec<i64>,
    /// In a packed batch, the rows of each sequence and the position of its first.
    sequences: Option<Vec<(Range<usize>, i64)>>,
    /// What each is rotated to, if it does not follow from `firsts`.
    pub(super) positions: Option<Arc<Array3<i64>>>,
    /// The pool that takes their keys, with the new tokens.
    pub(super) cache: Option<(&'a Pool, &'a Append)>,
}

impl<'a> Rows<'a> {
    /// Rows that stand at `firsts`, in a call on a cache.
    pub(super) fn at(operands: &'a Operands<View>, firsts: Vec<i64>) -> Self {
        Self {
            operands,
            firsts,
            sequences: None,
            positions: operands.positions.clone(),
            cache: None,
        }
    }

    /// A projection's rows in a call with no cache, whose starts have been checked.
    pub(super) fn of(layer: &Layer, operands: &'a Operands<View>, projection: Projection) -> Self {
        let first_of = |queries: usize, keys: usize| match projection.role() {
            Projection::Query => {
                layer.attention.query_offset.unwrap_or(keys as i64 - queries as i64)
            }
            _ => 0,
        };
        let [queries, keys] =
            [&operands.input, operands.source().1].map(|own| own.layout().dims()[2]);
        let (batch, mut rows) =
            (&operands.batch, Self::at(operands, vec![first_of(queries, keys)]));
        let (Some(of_queries), Some(of_keys)) =
            (&batch.lengths.query_starts, batch.filled().key_starts())
        else {
            return rows;
        };
        let sequence = |(&[start, end], &[first_key, end_key]): (&[usize; 2], &[usize; 2])| {
            let own = if projection.role() == Projection::Query {
                start..end
            } else {
                first_key..end_key
            };
            (own, first_of(end - start, end_key - first_key))
        };
        let sequences: Vec<_> =
            of_queries.array_windows().zip(of_keys.array_windows()).map(sequence).collect();
        let places = sequences
            .iter()
            .flat_map(|(own, first)| (0..own.len() as i64).map(|row| first.wrapping_add(row)));
        let places = || {
            ndarray::Array::from_iter(places)
                .insert_axis(ndarray::Axis(0))
                .insert_axis(ndarray::Axis(0))
                .into()
        };
        rows.positions = Some(rows.positions.unwrap_or_else(places));
        Self { sequences: Some(sequences), ..rows }
    }

    pub(super) fn angles(&self) -> Angles<'_> {
        self.positions.as_deref().map_or(Angles::From(&self.firsts), Angles::Each)
    }

    pub(super) fn place(&self, item: usize, row: usize) -> Placement {
        match self.cache {
            Some((_, append)) => append.place(item, row),
            None => {
                let position = self.firsts[item % self.firsts.len()].wrapping_add(row as i64);
                Placement { position, slot: None, follows: Mark::EMPTY }
            }
        }
    }

    pub(super) fn is_decoding(&self) -> bool {
        self.cache
            .is_some_and(|(_, append)| append.after.batch.most_rows().unwrap_or(append.rows) <= 1)
    }

    /// The parts of `tokens` that are global. Neighbouring items with the same ones share a part.
    pub(super) fn global_windows(&self, layer: &Layer, tokens: &Layout) -> Vec<Window> {
        let [_, items, rows, _] = tokens.dims();
        if let Some(sequences) = &self.sequences {
            let of_item = |(item, (own, first)): (usize, &(Range<usize>, i64))| {
                self.global_rows(layer, item, *first, own.clone())
            };
            let ranges = sequences.iter().enumerate().flat_map(of_item);
            return ranges.map(|rows| [None, None, Some(rows), None]).collect();
        }
        let ranges_of =
            |item| self.global_rows(layer, item, self.firsts[item % self.firsts.len()], 0..rows);
        let ranges: Vec<_> = (0..items).map(ranges_of).collect();
        let (mut windows, mut first_item) = (Vec::new(), 0);
        for alike in ranges.chunk_by(Vec::eq) {
            let items = first_item..first_item + alike.len();
            first_item = items.end;
            for range in &alike[0] {
                windows.push([None, Some(items.clone()), Some(range.clone()), None]);
            }
        }
        windows
    }

    /// The ranges of global tokens among an item's `rows`, which start at `position`.
    fn global_rows(
        &self,
        layer: &Layer,
        item: usize,
        position: i64,
        rows: Range<usize>,
    ) -> Vec<Range<usize>> {
        let row = |token| {
            rows.start
                + (token as i128 - i128::from(position)).clamp(0, rows.len() as i128) as usize
        };
        let tokens = layer.attention.pattern.global_tokens(self.operands.batch.global_flags(item));
        let ranges = tokens.into_iter().map(|range| row(range.start)..row(range.end));
        ranges.filter(|rows| !rows.is_empty()).collect()
    }
}
