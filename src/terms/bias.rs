//! The caller's own number for each pair: `score += bias[b, h, row, j]`.

use super::{Hook, Kind, Term, TermInput};
use crate::call::Binder;
use crate::error::Result;
use crate::runtime::Shader;
use crate::schedule::Axis;
use crate::spec::{Input, Layouts, Shape};
use crate::tensor::Extent;

pub(super) const KIND: Kind = Kind {
    name: "bias",
    is_position_scheme: false,
    inputs: &[TermInput::needed(Input::Bias, [Axis::Item, Axis::Head, Axis::Row, Axis::Key])],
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
}
