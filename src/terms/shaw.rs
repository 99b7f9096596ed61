//! Shaw et al.: with `t` the clipped distance, the key is `k + shaw_keys[t]` and the value is
//! `v + shaw_values[t]`.
//!
//! A pass before the kernel multiplies each query with each key vector. For the value vectors, the
//! kernel keeps the score at each distance, and a pass after it weighs the vectors by those.

use super::distances::{GRADIENT_HOOKS, GRADIENT_TABLES, Reach};
use super::vectors::Vectors;
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Recorder};
use crate::error::Result;
use crate::runtime::{MOST_ADDITIONS, Shader, product_shader};
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{GRAD_OUTPUT, Input, Layouts, Scheme, Shape};
use crate::tensor::Extent;

const AXES: Axes = [Axis::Whole, Axis::Head, Axis::Whole, Axis::Whole];
const KEPT_SCORES: &str = "kept_scores";
const VALUE_TABLES: &str = "value_tables";
const WEIGHT_TABLES: &str = "weight_tables";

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

    fn bind(&self, shader: Shader, binder: &Binder<'_>) -> Shader {
        with_tables(shader).define("keeps_weights", binder.call.wants(Input::ShawValues))
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        let words = self.reach.lay_out(band, band.record_numbers(), tables);
        tables.reserve(KEPT_SCORES, if self.has_values && !call.is_backward() { words } else { 0 });
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let values =
            binder.scalars("shaw_values").filter(|_| !binder.call.is_backward()).map(|vectors| {
                let shader = pass("shaw", "values").define("tally_hooks", vec!["shaw"]);
                let shader = shader.buffer("state", true).reads("vectors", vectors);
                ("shaw_values", (binder.product)(shader, binder.call.shape.value_size))
            });
        let keys =
            Vectors::pass(pass("shaw", "keys"), binder, Input::ShawKeys, self.reach.distances());
        [keys].into_iter().chain(values).collect()
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        recorder.clear_tables(tables.area(KEPT_SCORES))?;
        self.reach.vectors(recorder.band, Input::ShawKeys).multiply(recorder)
    }

    fn adds_values(&self) -> bool {
        self.has_values
    }

    fn after(&self, recorder: &mut Recorder<'_>, _: &Tables) -> Result<()> {
        let value_size = recorder.call.shape.value_size;
        let mut jobs = self
            .reach
            .vectors(recorder.band, Input::ShawValues)
            .jobs(recorder, MOST_ADDITIONS)
            .into_iter();
        jobs.try_for_each(|(job, distances)| recorder.run_product(job, value_size, distances))
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// The pass by rows keeps each row's gradients and weights by distance, and products do the rest.
impl Gradient for Shaw {
    fn adds_to(&self, input: Input) -> bool {
        input == Input::Q
    }

    fn hooks(&self, call: &Call) -> Vec<Hook> {
        let kept = GRADIENT_HOOKS.into_iter().filter(|_| keeps_gradients(call));
        kept.chain(self.has_values.then_some(Hook::ValueProduct)).collect()
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        let needed = [
            (VALUE_TABLES, self.has_values),
            (GRADIENT_TABLES, keeps_gradients(call)),
            (WEIGHT_TABLES, call.wants(Input::ShawValues)),
        ];
        for (name, _) in needed.into_iter().filter(|&(_, is_needed)| is_needed) {
            self.reach.lay_out_more(band, name, tables);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let factors = [Input::Q.name(), Input::ShawKeys.name(), GRAD_OUTPUT].into_iter();
        let products = factors
            .filter_map(|name| binder.product_with(name))
            .filter(|_| keeps_gradients(binder.call));
        let values = binder.scalars("shaw_values").zip(binder.scalars(GRAD_OUTPUT));
        let values = values.map(|(vectors, gradients)| {
            (VALUE_TABLES, (binder.product)(product_shader(gradients, vectors), 64))
        });
        products.chain(values).collect()
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        let Some((vectors, gradients)) = self
            .reach
            .vectors(recorder.band, Input::ShawValues)
            .view(recorder)
            .zip(recorder.view(GRAD_OUTPUT))
        else {
            return Ok(());
        };
        let target = self.reach.view(recorder, tables, VALUE_TABLES);
        recorder.add_product_by(VALUE_TABLES, [&gradients, &vectors], ("shaw_values", &target))
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, sums: &RowSums) -> Result<()> {
        if keeps_gradients(recorder.call) {
            let products = self.reach.kept(recorder, tables, GRADIENT_TABLES, sums, 0)?;
            self.reach
                .vectors(recorder.band, Input::ShawKeys)
                .add_gradients(recorder, &products)?;
        }
        if recorder.call.wants(Input::ShawValues) {
            let weights = self.reach.kept(recorder, tables, WEIGHT_TABLES, sums, 1)?;
            self.reach.vectors(recorder.band, Input::ShawValues).add_own_gradients(
                recorder,
                &weights,
                GRAD_OUTPUT,
            )?;
        }
        Ok(())
    }
}

fn keeps_gradients(call: &Call) -> bool {
    [Input::Q, Input::ShawKeys, Input::ShawValues].into_iter().any(|input| call.wants(input))
}
