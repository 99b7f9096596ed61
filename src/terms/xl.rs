//! Transformer-XL (Dai et al.): with `t` the clipped distance, the product is
//! `(q + xl_content_bias)·k + (q + xl_position_bias)·xl_keys[t]`.
//!
//! A pass before the kernel computes the second half for each query and each distance.

use super::distances::Reach;
use super::tables::SmallInput;
use super::{Hook, Kind, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Recorder};
use crate::error::Result;
use crate::position::Scheme;
use crate::runtime::Shader;
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::Extent;

const CONTENT_BIAS: SmallInput = SmallInput(Input::XlContentBias);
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
        self.0.lay_out(band, band.records(), tables);
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader = pass("xl", "keys").reads("xl_position_bias", binder.quads("xl_position_bias"));
        vec![CONTENT_BIAS.pass(binder), self.0.vector_pass(shader, binder, Input::XlKeys)]
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        CONTENT_BIAS.copy(recorder, tables)?;
        self.0.multiply(recorder, Input::XlKeys)
    }
}
