//! Transformer-XL (Dai et al.): with `t` the clipped distance, the product is
//! `(q + xl_content_bias)·k + (q + xl_position_bias)·xl_keys[t]`.
//!
//! A pass before the kernel computes the second half for each query and each distance.

use super::distances::{GRADIENT_HOOKS, GRADIENT_TABLES, Reach};
use super::tables::SmallInput;
use super::vectors::Vectors;
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Recorder};
use crate::error::Result;
use crate::runtime::{Shader, View};
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, Scheme, Shape};
use crate::tensor::{Element, Extent, Layout};

const CONTENT_BIAS: SmallInput = SmallInput(Input::XlContentBias);
/// The factors of the tables by distance.
const PRODUCT_INPUTS: [Input; 3] = [Input::Q, Input::XlKeys, Input::XlPositionBias];
const BIAS_AXES: Axes = [Axis::Whole, Axis::Whole, Axis::Head, Axis::Whole];

pub(super) const KIND: Kind = Kind {
    name: "xl",
    is_position_scheme: true,
    inputs: &[
        TermInput::needed(Input::XlKeys, [Axis::Whole, Axis::Head, Axis::Whole, Axis::Whole]),
        TermInput::needed(Input::XlContentBias, BIAS_AXES),
        TermInput::needed(Input::XlPositionBias, BIAS_AXES),
    ],
    build: |attention, _| {
        let Scheme::Xl { left, right } = attention.position.0 else { return None };
        Some(Box::new(Xl(Reach { left, right })))
    },
};

#[derive(Debug)]
struct Xl(Reach);

impl Term for Xl {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Query, Hook::Table, Hook::Product]
    }

    fn check(&self, layouts: &Layouts, &Shape { heads, head_size, .. }: &Shape) -> Result<()> {
        layouts.check_shape(
            Input::XlKeys,
            &[heads, self.0.distances(), head_size].map(Extent::Exactly),
        )?;
        let biases = [heads, head_size].map(Extent::Exactly);
        layouts.check_shape(Input::XlContentBias, &biases)?;
        layouts.check_shape(Input::XlPositionBias, &biases)
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader)
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        CONTENT_BIAS.lay_out(call, band, tables);
        self.0.lay_out(band, band.record_numbers(), tables);
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader = pass("xl", "keys").reads("xl_position_bias", binder.quads("xl_position_bias"));
        vec![
            CONTENT_BIAS.pass(binder),
            Vectors::pass(shader, binder, Input::XlKeys, self.0.distances()),
        ]
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        CONTENT_BIAS.copy(recorder, tables)?;
        self.0.vectors(recorder.band, Input::XlKeys).multiply(recorder)
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// The pass by rows keeps each row's gradients by distance, and products do the rest.
impl Gradient for Xl {
    fn adds_to(&self, input: Input) -> bool {
        input == Input::Q
    }

    fn hooks(&self, call: &Call) -> Vec<Hook> {
        if keeps_gradients(call) { GRADIENT_HOOKS.into() } else { Vec::new() }
    }

    fn reads_queries(&self, call: &Call) -> bool {
        call.wants(Input::XlContentBias)
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        if keeps_gradients(call) {
            self.0.lay_out_more(band, GRADIENT_TABLES, tables);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let factors = PRODUCT_INPUTS.into_iter().filter(|_| keeps_gradients(binder.call));
        factors.filter_map(|input| binder.product_with(input.name())).collect()
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, sums: &RowSums) -> Result<()> {
        // A bias is `[H, D]`, and a region's tensors have their heads before their rows.
        let by_head = |bias: View| bias.swapped(1, 2);
        if let Some((queries, target)) =
            sums.queries.as_ref().zip(recorder.gradient(Input::XlContentBias))
        {
            recorder.add_sum(queries, (Input::XlContentBias.gradient_name(), &by_head(target)))?;
        }
        if !keeps_gradients(recorder.call) {
            return Ok(());
        }
        let products = self.0.kept(recorder, tables, GRADIENT_TABLES, sums, 0)?;
        let vectors = self.0.vectors(recorder.band, Input::XlKeys);
        vectors.add_gradients(recorder, &products)?;

        // The position bias is one more query, which has the gradients of all rows together.
        let [_, heads, _, width] = products.layout().dims();
        let totals = recorder.zeros("totals", Layout::new(Element::F32, [heads, 1, width]))?;
        recorder.add_sum(&products, ("totals", &totals))?;
        let (keys, of_keys) = (vectors.view(recorder), vectors.gradient(recorder));
        if let Some((target, keys)) = recorder.gradient(Input::XlPositionBias).zip(keys) {
            let target = (Input::XlPositionBias.gradient_name(), &by_head(target));
            recorder.add_product(&totals, &keys.swapped(2, 3), target)?;
        }
        if let Some((target, bias)) = of_keys.zip(recorder.view("xl_position_bias")) {
            let target = (Input::XlKeys.gradient_name(), &target);
            recorder.add_product(&totals.swapped(2, 3), &by_head(bias).swapped(2, 3), target)?;
        }
        Ok(())
    }
}

fn keeps_gradients(call: &Call) -> bool {
    PRODUCT_INPUTS.into_iter().any(|input| call.wants(input))
}
