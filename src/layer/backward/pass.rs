//! The tensors of one backward pass: which of them the wanted gradients need, and where they lie.

use crate::error::Result;
use crate::layer::Projection::{Key, KeyGlobal, Output, Query, QueryGlobal, Value, ValueGlobal};
use crate::layer::call::Operands;
use crate::layer::projections::Projections;
use crate::layer::rows::Rows;
use crate::layer::{GlobalForm, GradientOf, LayerGradients, Projection};
use crate::ops::{BackwardCall, LinearGradients};
use crate::runtime::{Scratch, View};
use crate::spec::{GRAD_OUTPUT, Gradients, Input, Inputs, OutputGradients, Outputs};
use crate::tensor::{Element, Layout};

/// Each projection whose heads attention may read, with their role there.
const HEADS: [(Projection, Input); 6] = [
    (Query, Input::Q),
    (Key, Input::K),
    (Value, Input::V),
    (QueryGlobal, Input::QGlobal),
    (KeyGlobal, Input::KGlobal),
    (ValueGlobal, Input::VGlobal),
];

pub(super) struct Pass<'a> {
    projections: &'a Projections,
    operands: &'a Operands<View>,
    gradients: &'a LayerGradients<View>,
    /// The gradient of the layer's output, in f32.
    pub(super) given: View,
    /// Of attention.
    pub(super) inputs: Inputs<View>,
    pub(super) outputs: Outputs<View>,
    output_gradients: OutputGradients<View>,
    input_gradients: Gradients<View>,
    /// Those that are needed, each as [`gradient`](Self::gradient) gives it.
    pub(super) head_gradients: Vec<(Projection, View)>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        projections: &'a Projections,
        operands: &'a Operands<View>,
        gradients: &'a LayerGradients<View>,
    ) -> Result<Self> {
        let floats = |name: &'static str, layout: Layout| {
            projections.runtime.check_buffer_size(name, layout.buffer_size())?;
            Ok(View::scratch(Scratch(name), layout))
        };
        let (inputs, outputs) = projections.attention_operands(operands, None)?;
        let attended = outputs.output;
        let [batch, heads, rows, _] = attended.layout().dims();
        let statistics = floats("statistics", Layout::new(Element::F32, [batch, heads, rows, 2]))?;
        let tokens = Layout::new(Element::F32, [batch, rows, operands.output.layout().dims()[3]]);
        let mut pass = Self {
            projections,
            operands,
            gradients,
            given: floats(GRAD_OUTPUT, tokens)?,
            inputs,
            output_gradients: OutputGradients::new(&attended),
            outputs: Outputs::new(attended).with_statistics(statistics),
            input_gradients: Gradients::new(),
            head_gradients: Vec::new(),
        };
        if operands.projected.is_some() {
            pass.given = pass.gradient(Output)?;
        }
        pass.output_gradients = OutputGradients::new(pass.heads(Output, &pass.gradient(Output)?)?);
        for (projection, input) in HEADS {
            if pass.inputs.has(input) && pass.needs_heads(projection) {
                let gradient = pass.gradient(projection)?;
                let heads = pass.heads(projection, &gradient)?;
                pass.input_gradients = pass.input_gradients.with(input, heads);
                pass.head_gradients.push((projection, gradient));
            }
        }
        for (of, (gradient, adds)) in &gradients.wanted {
            pass.input_gradients = match (*of, adds) {
                (GradientOf::Extra(input), true) => pass.input_gradients.adding_to(input, gradient),
                (GradientOf::Extra(input), false) => pass.input_gradients.with(input, gradient),
                _ => pass.input_gradients,
            };
        }
        Ok(pass)
    }

    /// Attention's backward pass, if any gradient needs it.
    pub(super) fn of_attention(&self) -> Option<BackwardCall<'_, View>> {
        self.input_gradients.iter().next().map(|_| BackwardCall {
            inputs: &self.inputs,
            outputs: &self.outputs,
            output_gradients: &self.output_gradients,
            gradients: &self.input_gradients,
        })
    }

    /// Which of a projection's gradients are needed.
    pub(super) fn wanted_of(&self, projection: Projection) -> LinearGradients<()> {
        let wanted = |of| self.gradients.wants(of).then_some(());
        LinearGradients {
            input: self.source_of(projection).map_or(self.of_attention().map(drop), wanted),
            weight: wanted(GradientOf::Weight(projection)),
            bias: wanted(GradientOf::Bias(projection)),
        }
    }

    /// The call's tensor that a projection reads. The output's reads none.
    pub(super) fn source_of(&self, projection: Projection) -> Option<GradientOf> {
        match projection.role() {
            Output => None,
            _ if self.operands.projected.is_some() => Some(GradientOf::Projected(projection)),
            Key | Value if self.operands.memory.is_some() => Some(GradientOf::Memory),
            _ => Some(GradientOf::Input),
        }
    }

    pub(super) fn read_by(&self, projection: Projection) -> Result<View> {
        match projection {
            Output => self.projections.joined(Output, &self.operands.input),
            _ => Ok(self.operands.tokens_of(projection).clone()),
        }
    }

    pub(super) fn rows(&self, projection: Projection) -> Rows<'_> {
        Rows::of(&self.projections.layer, self.operands, projection)
    }

    /// f32 `[B, L, heads × size]`: the gradient of what a projection writes, or of what the
    /// output's reads. All layers share these buffers.
    pub(super) fn gradient(&self, projection: Projection) -> Result<View> {
        let names = [
            "gradient of queries",
            "gradient of keys",
            "gradient of values",
            "gradient of attended",
            "gradient of global queries",
            "gradient of global keys",
            "gradient of global values",
        ];
        let joined = self.projections.joined(projection, self.operands.tokens_of(projection))?;
        let layout = Layout::from_shape(Element::F32, joined.layout().shape())?;
        self.projections.runtime.check_buffer_size(projection, layout.buffer_size())?;
        Ok(View::scratch(Scratch(names[projection as usize]), layout))
    }

    /// Such a gradient as `[B, heads, L, size]`.
    pub(super) fn heads(&self, projection: Projection, gradient: &View) -> Result<View> {
        let (heads, _) = self.projections.layer.heads_of(projection);
        Ok(gradient.with_layout(gradient.layout().split_heads(heads)?))
    }

    fn needs_heads(&self, projection: Projection) -> bool {
        let is_replacing = self.projections.layer.global_form == GlobalForm::Replacing;
        let mut writers =
            projection.global().filter(|_| is_replacing).into_iter().chain([projection]);
        let wants_norm = GradientOf::norm_of(projection).is_some_and(|of| self.gradients.wants(of));
        wants_norm
            || writers.any(|writer| {
                let LinearGradients { input, weight, bias } = self.wanted_of(writer);
                input.or(weight).or(bias).is_some()
            })
    }
}
