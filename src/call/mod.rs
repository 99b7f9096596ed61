//! A call's tensors by name, and how shaders and dispatches get hold of them.

mod binder;
mod bindings;
mod gradients;
mod recorder;
mod storage;

use std::ops::Range;

pub(crate) use binder::Binder;
pub(crate) use bindings::Bindings;
pub(crate) use recorder::{Job, PREPARED, Pipelines, Recorder, SELECTION, TABLES};
pub(crate) use storage::KeyStorage;

use crate::error::{Error, Result};
use crate::schedule::{Axes, Axis, Lists};
use crate::spec::{Attention, Batch, Input, Shape};
use crate::tensor::{Element, Extent, Layout, check_shape};

pub(crate) const OUTPUT: &str = "output";
pub(crate) const LSE: &str = "lse";
pub(crate) const STATISTICS: &str = "statistics";
pub(crate) const WEIGHTS: &str = "weights";
/// The scores that an inspection reads.
pub(crate) const CONTENT: &str = "content";
pub(crate) const POSITION: &str = "position";

/// What a schedule depends on, beside the description.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub(crate) direction: Direction,
    pub(crate) shape: Shape,
    pub(crate) batch: Batch,
    /// The rows to compute. Tensors with a row axis hold only these.
    pub(crate) rows: Range<usize>,
    pub(crate) operands: Vec<Operand>,
    /// The type in which each wanted gradient is stored. Its operand is its f32 sums.
    pub(crate) gradients: Vec<(Input, Element)>,
    /// Whether the output must not show that tensor cores round weights to f16.
    pub(crate) needs_whole_weights: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Operand {
    pub(crate) name: &'static str,
    pub(crate) layout: Layout,
    pub(crate) axes: Axes,
    pub(crate) access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

/// What a call does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// By a term's hooks, for each pair. That takes one of the kernel's bindings.
    ReadByPair,
    Written,
}

impl Call {
    /// Adds what a forward pass writes, and a backward pass reads.
    pub(crate) fn add_output(&mut self, name: &'static str, layout: &Layout) -> Result<()> {
        use Axis::{Head, Item, Row, Whole};
        let shape = self.computed_shape();
        let (expected, axes): (&[_], _) = match name {
            OUTPUT => (&shape.output().map(Extent::Exactly), [Item, Head, Row, Whole]),
            LSE => (&shape.lse().map(Extent::Exactly), [Whole, Item, Head, Row]),
            STATISTICS => (&shape.statistics().map(Extent::Exactly), [Item, Head, Row, Whole]),
            _ => (&shape.weights()?.map(Extent::Exactly), [Item, Head, Row, Whole]),
        };
        check_shape(name, layout.shape(), expected)?;
        match (name, layout.element()) {
            (_, Element::F32) | (OUTPUT, Element::F16 | Element::BF16) => {}
            (OUTPUT, other) => return Err(Error::element(name, "f32, f16 or bf16", other)),
            (_, other) => return Err(Error::element(name, "f32", other)),
        }
        let access = if self.is_backward() { Access::Read } else { Access::Written };
        self.operands.push(Operand { name, layout: *layout, axes, access });
        Ok(())
    }

    /// The shape with only the rows that are computed.
    pub(crate) fn computed_shape(&self) -> Shape {
        Shape { queries: self.rows.len(), ..self.shape }
    }

    pub(crate) fn operand(&self, name: &str) -> Option<&Operand> {
        self.operands.iter().find(|operand| operand.name == name)
    }

    pub(crate) fn layout(&self, name: &str) -> Option<&Layout> {
        self.operand(name).map(|operand| &operand.layout)
    }

    /// Whether those of these operands that the call has are f16.
    pub(crate) fn are_f16(&self, names: &[&str]) -> bool {
        names.iter().filter_map(|name| self.layout(name)).all(|own| own.element() == Element::F16)
    }

    /// Those of the pattern's selected part, if it has one.
    pub(crate) fn lists(&self, attention: &Attention) -> Option<Lists> {
        let layout = self.layout(Input::Selected.name())?;
        Some(Lists::new(attention.pattern.selected_part()?, layout, &self.shape))
    }

    pub(crate) fn is_backward(&self) -> bool {
        self.direction == Direction::Backward
    }

    /// Whether the gradient of an input is asked for, or that of its form for global rows.
    pub(crate) fn wants(&self, input: Input) -> bool {
        let name = input.gradient_name();
        self.operand(name).or(self.operand(global_name(name))).is_some()
    }

    pub(crate) fn has(&self, input: Input) -> bool {
        self.operand(input.name()).is_some()
    }

    /// The call apart from its offsets, which a schedule leaves room for.
    pub(crate) fn without_offsets(&self) -> Self {
        let mut call = self.clone();
        call.operands.iter_mut().for_each(|operand| operand.layout = operand.layout.with_offset(0));
        call
    }

    /// Checks that the shaders of `planned` can run this call. Dispatches check their own tensors.
    pub(crate) fn check_against(&self, planned: &Self) -> Result<()> {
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
        if self.shape.page_size != planned.shape.page_size {
            let [expected, found] = [planned, self].map(|call| {
                call.shape
                    .page_size
                    .map_or("no pages".into(), |size| format!("pages of {size} keys"))
            });
            return Err(Error::shape(Input::K, format!("{expected}, as planned"), found));
        }
        for input in Input::USERS {
            if let Some((own, planned)) =
                self.layout(input.name()).zip(planned.layout(input.name()))
            {
                check_user_tensor(input, own, planned)?;
            }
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

/// No dispatch checks these for the functions that read them, since those read a copy.
fn check_user_tensor(input: Input, layout: &Layout, planned: &Layout) -> Result<()> {
    let elements @ [found, expected] = [layout.element(), planned.element()];
    if found != expected && elements.into_iter().any(Element::is_wide_integer) {
        return Err(Error::element(input, format!("{expected}, as planned"), found));
    }
    let axes = planned.shape().len();
    if layout.shape().iter().rev().skip(axes).any(|&length| length != 1) {
        let expected = format!("as many axes as planned, {axes}");
        return Err(Error::shape(input, expected, format!("{:?}", layout.shape())));
    }
    Ok(())
}

/// The tensor that takes a role in a band of global rows, if the call has separate ones for them.
fn global_name(name: &'static str) -> &'static str {
    match name {
        "q" => Input::QGlobal.name(),
        "k" => Input::KGlobal.name(),
        "v" => Input::VGlobal.name(),
        "grad_q" => Input::QGlobal.gradient_name(),
        "grad_k" => Input::KGlobal.gradient_name(),
        "grad_v" => Input::VGlobal.gradient_name(),
        other => other,
    }
}
