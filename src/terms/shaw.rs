//! Shaw et al.: with `t` the clipped distance, the key is `k + shaw_keys[t]` and the value is
//! `v + shaw_values[t]`.
//!
//! A pass before the kernel multiplies each query with each key vector. For the value vectors, the
//! kernel keeps the score at each distance, and a pass after it weighs the vectors by those.

use super::distances::Reach;
use super::{Hook, Kind, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Recorder, TABLES};
use crate::error::Result;
use crate::position::Scheme;
use crate::runtime::Shader;
use crate::schedule::{Axes, Axis, Band, MOST_ADDITIONS, Words};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::Extent;

const AXES: Axes = [Axis::Whole, Axis::Head, Axis::Whole, Axis::Whole];
const KEPT_SCORES: &str = "kept_scores";

pub(super) const KIND: Kind = Kind {
    name: "shaw",
    is_position_scheme: true,
    inputs: &[
        TermInput::needed(Input::ShawKeys, AXES),
        TermInput::optional(Input::ShawValues, AXES),
    ],
    build: |attention, layouts| {
        let Scheme::Shaw { left, right } = attention.position.0 else { return None };
        Some(Box::new(Shaw {
            reach: Reach { left, right },
            has_values: layouts.has(Input::ShawValues),
        }))
    },
};

#[derive(Debug)]
struct Shaw {
    reach: Reach,
    has_values: bool,
}

impl Term for Shaw {
    fn hooks(&self) -> &'static [Hook] {
        let hooks = &[Hook::Table, Hook::Product, Hook::Keep, Hook::Tally];
        if self.has_values { hooks } else { &hooks[..2] }
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        use Extent::{Exactly, OrOne};
        let of = |size| [OrOne(shape.heads), Exactly(self.reach.distances()), Exactly(size)];
        layouts.check_shape(Input::ShawKeys, &of(shape.head_size))?;
        layouts.check_shape(Input::ShawValues, &of(shape.value_size))
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        if self.has_values {
            shader.define("writes_words", true).buffer(TABLES, true)
        } else {
            with_tables(shader)
        }
    }

    fn lay_out(&self, _: &Call, band: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        let words = self.reach.lay_out(band, band.records(), tables);
        tables.reserve(KEPT_SCORES, if self.has_values { words } else { 0 });
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let values = binder.scalars("shaw_values").map(|vectors| {
            let shader = pass("shaw", "values").define("tally_hooks", vec!["shaw"]);
            let shader = shader.buffer("state", true).reads("vectors", vectors);
            ("shaw_values", (binder.product)(shader, binder.call.shape.value_size))
        });
        let keys = self.reach.vector_pass(pass("shaw", "keys"), binder, Input::ShawKeys);
        [keys].into_iter().chain(values).collect()
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        recorder.clear_tables(tables.area(KEPT_SCORES))?;
        self.reach.multiply(recorder, Input::ShawKeys)
    }

    fn adds_values(&self) -> bool {
        self.has_values
    }

    fn after(&self, recorder: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        let value_size = recorder.call.shape.value_size;
        let mut jobs = self.reach.jobs(recorder, Input::ShawValues, MOST_ADDITIONS).into_iter();
        jobs.try_for_each(|(job, distances)| recorder.run_product(job, value_size, distances))
    }
}
