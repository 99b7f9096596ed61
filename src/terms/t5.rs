//! T5 (Raffel et al.): `score += t5_table[bucket(d), h]`.
//!
//! A pass spreads the table from buckets to distances, so that a kernel looks each pair up once.

use std::sync::OnceLock;

use super::distances::Reach;
use super::{Hook, Kind, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Job, Recorder};
use crate::error::{Error, Result};
use crate::position::{Scheme, T5Buckets};
use crate::runtime::{Grid, Shader};
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::Window;

const AXES: Axes = [Axis::Whole, Axis::Whole, Axis::Whole, Axis::Head];

pub(super) const KIND: Kind = Kind {
    name: "t5",
    is_position_scheme: true,
    inputs: &[TermInput {
        // A vector of buckets serves all heads.
        arrange: |table| if table.shape().len() == 1 { table.as_column() } else { table },
        ..TermInput::needed(Input::T5Table, AXES)
    }],
    build: |attention, layouts| {
        let Scheme::T5 { two_way, max_distance } = attention.position.0 else { return None };
        let rows = layouts.get(Input::T5Table).and_then(|table| table.shape().first().copied());
        Some(Box::new(T5 {
            two_way,
            max_distance,
            rows: rows.unwrap_or(0),
            buckets: OnceLock::new(),
        }))
    },
};

#[derive(Debug)]
struct T5 {
    two_way: bool,
    max_distance: usize,
    rows: usize,
    /// Their exact edges take a while to find, and checks do not need them.
    buckets: OnceLock<Result<T5Buckets>>,
}

impl T5 {
    fn buckets(&self) -> Result<&T5Buckets> {
        let found =
            self.buckets.get_or_init(|| T5Buckets::new(self.two_way, self.rows, self.max_distance));
        found.as_ref().map_err(Error::clone)
    }

    fn reach(&self) -> Result<Reach> {
        let (left, right) = self.buckets()?.reach();
        Ok(Reach { left: left as usize, right: right as usize })
    }
}

impl Term for T5 {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Table, Hook::Score]
    }

    fn check(&self, layouts: &Layouts, &Shape { heads, .. }: &Shape) -> Result<()> {
        let found = layouts.required(Input::T5Table).shape();
        if !matches!(*found, [_] | [_, 1]) && found != [self.rows, heads] {
            let hint = if self.rows == heads { " (transposed?)" } else { "" };
            let expected = format!("[buckets, {heads}] or [buckets]");
            return Err(Error::shape(Input::T5Table, expected, format!("{found:?}{hint}")));
        }
        T5Buckets::check(self.two_way, self.rows, self.max_distance).map(drop)
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader)
    }

    fn lay_out(&self, _: &Call, band: &Band, tables: &mut Tables, words: &mut Words) -> Result<()> {
        let edges = self.buckets()?.first_distances().iter();
        let edges: Vec<_> = edges.map(|&edge| u32::try_from(edge).unwrap_or(u32::MAX)).collect();
        tables.params.set("edges", words.push_words(&edges));
        tables.params.set("buckets", edges.len());
        tables.params.set("later_buckets", if self.two_way { edges.len() } else { 0 });
        self.reach()?.lay_out(band, band.region.heads().len(), tables);
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader = pass("t5", "spread").define("writes_words", true);
        vec![("t5_table", shader.reads("learned", binder.scalars("t5_table")))]
    }

    fn before(&self, recorder: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        let cells = recorder.band.region.heads().len() * self.reach()?.width(recorder.band);
        recorder.run(
            Job::new("t5_table").binding("learned", "t5_table", Window::default()),
            Grid::plain(cells, 8),
        )
    }
}
