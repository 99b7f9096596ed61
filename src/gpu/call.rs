//! A call's tensors by name, checked against its description.

use std::ops::Range;

use crate::inputs::Filled;
use crate::plan::{Axes, Axis};
use crate::shape::{Extent, check_shape};
use crate::{Attention, Element, Error, Input, Inputs, Layout, Outputs, Result, Shape};

pub(super) const OUTPUT: &str = "output";
pub(super) const LSE: &str = "lse";
pub(super) const WEIGHTS: &str = "weights";
pub(super) const CONTENT: &str = "content";
pub(super) const POSITION: &str = "position";

/// What a schedule depends on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Call {
    pub(super) shape: Shape,
    pub(super) filled: Filled,
    /// The rows to compute. Tensors with a row axis hold only these.
    pub(super) rows: Range<usize>,
    pub(super) operands: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Operand {
    pub(super) name: &'static str,
    pub(super) layout: Layout,
    pub(super) axes: Axes,
}

impl Call {
    pub(super) fn new<T: AsRef<Layout>>(
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
    ) -> Result<Self> {
        let shape = attention.shape(inputs)?;
        let mut call = Self::of_rows(shape, inputs, 0..shape.queries);
        for (name, output) in outputs.named() {
            call.add_output(name, output.as_ref())?;
        }
        Ok(call)
    }

    /// A call on inputs that have been checked, with no output yet.
    pub(super) fn of_rows<T: AsRef<Layout>>(
        shape: Shape,
        inputs: &Inputs<T>,
        rows: Range<usize>,
    ) -> Self {
        let operands = inputs.iter().map(|(input, tensor)| {
            let layout = match (input, tensor.as_ref()) {
                (Input::T5Table, table) if table.shape().len() == 1 => {
                    Layout::strided(table.element(), [table.shape()[0], 1], [table.strides()[0], 1])
                        .with_offset(table.offset())
                }
                (_, layout) => *layout,
            };
            Operand { name: input.name(), layout, axes: input.axes() }
        });
        Self { shape, filled: inputs.filled.clone(), rows, operands: operands.collect() }
    }

    pub(super) fn add_output(&mut self, name: &'static str, layout: &Layout) -> Result<()> {
        use Axis::{Head, Item, Row, Whole};
        let shape = self.computed_shape();
        let (expected, axes): (&[_], _) = match name {
            OUTPUT => (&shape.output().map(Extent::Exactly), [Item, Head, Row, Whole]),
            LSE => (&shape.lse().map(Extent::Exactly), [Whole, Item, Head, Row]),
            _ => (&shape.weights()?.map(Extent::Exactly), [Item, Head, Row, Whole]),
        };
        check_shape(name, layout.shape(), expected)?;
        match (name, layout.element()) {
            (_, Element::F32) | (OUTPUT, Element::F16 | Element::BF16) => {}
            (OUTPUT, other) => return Err(Error::element(name, "f32, f16 or bf16", other)),
            (_, other) => return Err(Error::element(name, "f32", other)),
        }
        self.operands.push(Operand { name, layout: *layout, axes });
        Ok(())
    }

    /// The shape with only the rows that are computed.
    pub(super) fn computed_shape(&self) -> Shape {
        Shape { queries: self.rows.len(), ..self.shape }
    }

    pub(super) fn operand(&self, name: &str) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.name == name)
    }

    pub(super) fn layout(&self, name: &str) -> Option<&Layout> {
        self.operand(name).map(|operand| &operand.layout)
    }

    pub(super) fn has(&self, input: Input) -> bool {
        self.operand(input.name()).is_some()
    }

    /// The call apart from its offsets, which a schedule leaves room for.
    pub(super) fn without_offsets(&self) -> Self {
        let mut call = self.clone();
        call.operands.iter_mut().for_each(|operand| operand.layout = operand.layout.with_offset(0));
        call
    }

    /// Checks that the shaders of `planned` can run this call. Dispatches check their own tensors.
    pub(super) fn check_against(&self, planned: &Self) -> Result<()> {
        let absent_from = |call: &Self, other: &Self| {
            other
                .operands
                .iter()
                .map(|operand| operand.name)
                .find(|name| call.operand(name).is_none())
        };
        if let Some(name) = absent_from(self, planned) {
            return Err(Error::presence(name, "this tensor, as planned", "none"));
        }
        if let Some(name) = absent_from(planned, self) {
            return Err(Error::presence(name, "no such tensor, as planned", "one"));
        }
        let sizes = |shape: &Shape| [(Input::Q, shape.head_size), (Input::V, shape.value_size)];
        for ((input, size), (_, wanted)) in
            sizes(&self.shape).into_iter().zip(sizes(&planned.shape))
        {
            if size != wanted {
                return Err(Error::shape(
                    input,
                    format!("a head size of {wanted}, as planned"),
                    size,
                ));
            }
        }
        Ok(())
    }
}

/// The input that takes a role in a band of global rows, if the call has separate ones for them.
pub(super) fn global_name(name: &'static str) -> &'static str {
    match name {
        "q" => Input::QGlobal.name(),
        "k" => Input::KGlobal.name(),
        "v" => Input::VGlobal.name(),
        other => other,
    }
}
