//! T5 (Raffel et al.): `score += t5_table[bucket(d), h]`.
//!
//! A pass spreads the table from buckets to distances, so that a kernel looks each pair up once.

use std::sync::OnceLock;

use super::distances::{GRADIENT_HOOKS, GRADIENT_TABLES, Reach};
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Job, Recorder};
use crate::error::{Error, Result};
use crate::runtime::{LaunchGrid, MOST_ADDITIONS, Shader, Storage, pieces};
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::position::T5Buckets;
use crate::spec::{Input, Layouts, Scheme, Shape};
use crate::tensor::{Element, Layout, Window};

const GRADIENT: &str = Input::T5Table.gradient_name();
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
            LaunchGrid::plain(cells, 8),
        )
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// Each row's gradients by distance are summed over the rows, and then over each bucket.
impl Gradient for T5 {
    fn hooks(&self, call: &Call) -> Vec<Hook> {
        if call.wants(Input::T5Table) { GRADIENT_HOOKS.into() } else { Vec::new() }
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        if call.wants(Input::T5Table) {
            self.reach()?.lay_out_more(band, GRADIENT_TABLES, tables);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader = pass("t5", "gather")
            .reads("totals", Storage::FLOATS)
            .writes("learned", Storage::FLOATS);
        Vec::from_iter(binder.call.wants(Input::T5Table).then_some((GRADIENT, shader)))
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, sums: &RowSums) -> Result<()> {
        let Some(target) = recorder.gradient(Input::T5Table) else { return Ok(()) };
        let (reach, heads) = (self.reach()?, target.layout().dims()[3]);
        let (lowest, width) = (reach.of(recorder.band).0, reach.width(recorder.band));
        let kept = reach.kept(recorder, tables, GRADIENT_TABLES, sums, 0)?;
        let totals = recorder.zeros("totals", Layout::new(Element::F32, [heads, 1, width]))?;
        recorder.add_sum(&kept, (GRADIENT, &totals))?;
        for columns in pieces(0..width, MOST_ADDITIONS) {
            let job = Job::new(GRADIENT)
                .viewing("totals", totals.clone())
                .binding("learned", GRADIENT, Window::default())
                .with("table_heads", heads)
                .with("first_distance", lowest + columns.start as i64)
                .with("last_distance", lowest + columns.end as i64 - 1);
            recorder.run(job, LaunchGrid::plain(heads * self.rows, columns.len()))?;
        }
        Ok(())
    }
}
