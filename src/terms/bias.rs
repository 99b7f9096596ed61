//! The caller's own number for each pair: `score += bias[b, h, row, j]`.

use super::pairs::Pairs;
use super::{Gradient, Hook, Kind, RowSums, Tables, Term, TermInput};
use crate::call::{Access, Binder, Call, Recorder};
use crate::error::Result;
use crate::runtime::Shader;
use crate::schedule::{Axis, Band};
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::Extent;

const GRADIENTS: Pairs = Pairs("bias_gradients");

pub(super) const KIND: Kind = Kind {
    name: "bias",
    is_position_scheme: false,
    inputs: &[TermInput {
        access: Access::ReadByPair,
        ..TermInput::needed(Input::Bias, [Axis::Item, Axis::Head, Axis::Row, Axis::Key])
    }],
    build: |_, layouts| layouts.has(Input::Bias).then(|| Box::new(Bias) as _),
};

#[derive(Debug)]
struct Bias;

impl Term for Bias {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Score]
    }

    fn check(&self, layouts: &Layouts, shape: &Shape) -> Result<()> {
        let lengths = [shape.batch, shape.heads, shape.queries, shape.keys];
        layouts.check_shape(Input::Bias, &lengths.map(Extent::OrOne))
    }

    /// It can be as large as the scores, so it has a binding of its own.
    fn bind(&self, shader: Shader, binder: &Binder<'_>) -> Shader {
        shader.reads("bias", binder.scalars("bias"))
    }

    fn gradient(&self) -> Option<&dyn Gradient> {
        Some(self)
    }
}

/// The pass by rows keeps each pair's gradient, and those are summed over the broadcast axes.
impl Gradient for Bias {
    fn hooks(&self, call: &Call) -> Vec<Hook> {
        Vec::from_iter(call.wants(Input::Bias).then_some(Hook::KeepGradients))
    }

    fn lay_out(&self, call: &Call, band: &Band, tables: &mut Tables) -> Result<()> {
        if call.wants(Input::Bias) {
            GRADIENTS.lay_out(band, tables);
        }
        Ok(())
    }

    fn after(&self, recorder: &mut Recorder<'_>, tables: &Tables, _: &RowSums) -> Result<()> {
        let Some(target) = recorder.gradient(Input::Bias) else { return Ok(()) };
        let (kept, target) = (
            GRADIENTS.view(recorder, tables),
            target.window([None, None, None, Some(recorder.band.slots.clone())]),
        );
        recorder.add_sum(&kept, (Input::Bias.gradient_name(), &target))
    }
}
