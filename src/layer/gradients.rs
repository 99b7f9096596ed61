//! The gradient that goes into a layer's backward pass, and those that come out of it.

use super::Projection;
use crate::spec::{Input, WantedGradients};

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
    /// The caller's own queries, keys or values, in a call that starts from those.
    Projected(Projection),
    /// The weight of the queries' norm.
    QueryNorm,
    /// The weight of the keys' norm.
    KeyNorm,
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
            Self::Projected(Projection::Query) => "grad_queries",
            Self::Projected(Projection::Key) => "grad_keys",
            Self::Projected(_) => "grad_values",
            Self::QueryNorm => "grad_query_norm",
            Self::KeyNorm => "grad_key_norm",
        }
    }

    /// That of the norm of a projection's heads, if a layer can have one.
    pub(super) fn norm_of(projection: Projection) -> Option<Self> {
        [Self::QueryNorm, Self::KeyNorm].get(projection.role() as usize).copied()
    }
}

/// The gradients of a layer, from that of its output. See [`WantedGradients`].
///
/// ```
/// use wgpu_attention::{Element, GradientOf, LayerGradients, Layout, Projection};
///
/// let (tokens, weight) = (Layout::new(Element::F16, [2, 100, 64]), Layout::new(Element::F32, [64, 64]));
/// let gradients = LayerGradients::new(&tokens)
///     .with(GradientOf::Input, &tokens)
///     .adding_to(GradientOf::Weight(Projection::Query), &weight);
/// ```
pub type LayerGradients<T> = WantedGradients<GradientOf, T>;
