//! The gradient that goes into a layer's backward pass, and those that come out of it.

use std::collections::BTreeMap;

use super::Projection;
use crate::spec::Input;

/// A tensor of a layer or of its call, whose gradient can be asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GradientOf {
    /// The call's input. In self-attention, that includes its use for keys and values.
    Input,
    /// The memory of cross-attention.
    Memory,
    /// A projection's weight.
    Weight(Projection),
    /// A projection's bias.
    Bias(Projection),
    /// What the call adds to attention's inputs: a position table, a bias of the scores, or sinks.
    Extra(Input),
}

impl GradientOf {
    /// The gradient's name in error messages.
    pub(super) fn name(self) -> &'static str {
        const OF_PROJECTIONS: [[&str; 2]; 7] = [
            ["grad_query_weight", "grad_query_bias"],
            ["grad_key_weight", "grad_key_bias"],
            ["grad_value_weight", "grad_value_bias"],
            ["grad_output_weight", "grad_output_bias"],
            ["grad_query_global_weight", "grad_query_global_bias"],
            ["grad_key_global_weight", "grad_key_global_bias"],
            ["grad_value_global_weight", "grad_value_global_bias"],
        ];
        match self {
            Self::Input => "grad_input",
            Self::Memory => "grad_memory",
            Self::Weight(projection) => OF_PROJECTIONS[projection as usize][0],
            Self::Bias(projection) => OF_PROJECTIONS[projection as usize][1],
            Self::Extra(input) => input.gradient_name(),
        }
    }
}

/// The gradient of a layer's output, and where a backward pass writes the gradients that are wanted.
/// `T` is `Tensor`, or `Layout` for planning.
///
/// Each gradient has the shape of its own tensor, and any float type and strides. The pass computes
/// only those that are named here.
///
/// ```
/// use wgpu_attention::{Element, GradientOf, LayerGradients, Layout, Projection};
///
/// let (tokens, weight) = (Layout::new(Element::F16, [2, 100, 64]), Layout::new(Element::F32, [64, 64]));
/// let gradients = LayerGradients::new(&tokens)
///     .with(GradientOf::Input, &tokens)
///     .adding_to(GradientOf::Weight(Projection::Query), &weight);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LayerGradients<T> {
    pub(super) output: T,
    /// With whether the pass adds to what the tensor holds.
    pub(super) wanted: BTreeMap<GradientOf, (T, bool)>,
}

impl<T: Clone> LayerGradients<T> {
    /// From the gradient of the loss with respect to the output, `[B, L, width]`. The input's
    /// gradient may be the same view.
    pub fn new(grad_output: &T) -> Self {
        Self { output: grad_output.clone(), wanted: BTreeMap::new() }
    }

    /// Asks for a gradient, which replaces what `tensor` holds.
    pub fn with(mut self, of: GradientOf, tensor: &T) -> Self {
        self.wanted.insert(of, (tensor.clone(), false));
        self
    }

    /// Asks for a gradient, which is added to what `tensor` holds.
    pub fn adding_to(mut self, of: GradientOf, tensor: &T) -> Self {
        self.wanted.insert(of, (tensor.clone(), true));
        self
    }
}

impl<T> LayerGradients<T> {
    pub(super) fn wants(&self, of: GradientOf) -> bool {
        self.wanted.contains_key(&of)
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> LayerGradients<U> {
        let wanted = self.wanted.iter().map(|(&of, (tensor, adds))| (of, (convert(tensor), *adds)));
        LayerGradients { output: convert(&self.output), wanted: wanted.collect() }
    }
}
