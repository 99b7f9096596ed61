//! Attention sinks: `exp(sinks[h])` joins the softmax's denominator.

use super::tables::SmallInput;
use super::{Hook, Kind, Tables, Term, TermInput, with_tables};
use crate::call::{Binder, Call, Recorder};
use crate::error::Result;
use crate::runtime::Shader;
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::{Extent, Layout};

const SINKS: SmallInput = SmallInput(Input::Sinks);
const AXES: Axes = [Axis::Whole, Axis::Whole, Axis::Head, Axis::Whole];

pub(super) const KIND: Kind = Kind {
    name: "sinks",
    is_position_scheme: false,
    inputs: &[TermInput { arrange: Layout::as_column, ..TermInput::needed(Input::Sinks, AXES) }],
    build: |_, layouts| layouts.has(Input::Sinks).then(|| Box::new(Sinks) as _),
};

#[derive(Debug)]
struct Sinks;

impl Term for Sinks {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Sink]
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        layouts.check_shape(Input::Sinks, &[Extent::Exactly(shape.heads)])
    }

    fn bind(&self, shader: Shader, _: &Binder<'_>) -> Shader {
        with_tables(shader)
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables, _: &mut Words) -> Result<()> {
        SINKS.lay_out(call, band, tables);
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        vec![SINKS.pass(binder)]
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        SINKS.copy(recorder, tables)
    }
}
