//! Attention sinks: `exp(sinks[h])` joins the softmax's denominator.

use super::tables::SmallInput;
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput, pass, with_tables};
use crate::call::{Binder, Call, Job, PREPARED, Recorder, STATISTICS};
use crate::error::Result;
use crate::runtime::{LaunchGrid, Shader};
use crate::schedule::{Axes, Axis, Band, Words};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::{Extent, Layout};

const SINKS: SmallInput = SmallInput(Input::Sinks);
const GRADIENTS: &str = "sink_gradients";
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
        tables.params.set("counts_sinks", call.batch.counts_sinks());
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        vec![SINKS.pass(binder)]
    }

    fn before(&self, recorder: &mut Recorder<'_>, tables: &Tables) -> Result<()> {
        SINKS.copy(recorder, tables)
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// A pass finds each row's share, which needs no pair.
impl Gradient for Sinks {
    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        if call.wants(Input::Sinks) {
            tables.reserve(GRADIENTS, band.record_numbers() as u64);
        }
        Ok(())
    }

    fn passes(&self, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
        let shader =
            pass("sinks", "gradients").define("writes_words", true).buffer(PREPARED, false);
        let shader = shader.reads(STATISTICS, binder.scalars(STATISTICS));
        Vec::from_iter(binder.call.wants(Input::Sinks).then_some((GRADIENTS, shader)))
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, _: &RowSums) -> Result<()> {
        let Some(target) = recorder.gradient(Input::Sinks) else { return Ok(()) };
        recorder.run(Job::new(GRADIENTS), LaunchGrid::plain(recorder.band.records(), 8))?;
        let shares = recorder.table(tables.area(GRADIENTS).start, 1, 1);
        recorder.add_sum(&shares, (Input::Sinks.gradient_name(), &target.swapped(1, 2)))
    }
}
