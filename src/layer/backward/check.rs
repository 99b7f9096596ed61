//! The checks of a layer's backward pass.

use super::LayerBackwardPlan;
use crate::error::{Error, Result};
use crate::layer::call::Operands;
use crate::layer::check::{check_parts, check_shapes};
use crate::layer::weights::NORMS;
use crate::layer::{CacheUse, GradientOf, Layer, LayerGradients, LayerWeights, Projection};
use crate::ops::{Accumulator, LinearWeights};
use crate::runtime::{Runtime, View, check_buffers, check_in_place};
use crate::spec::GRAD_OUTPUT;
use crate::tensor::check_floats;

pub(in crate::layer) fn call(
    layer: &Layer,
    has_projections: bool,
    operands: &Operands<View>,
    cache: &CacheUse<'_>,
) -> Result<()> {
    if !matches!(cache, CacheUse::None) {
        let expected = "none in a backward pass, which cannot reach the tokens that filled it";
        return Err(Error::presence("the cache", expected, "one"));
    }
    check_parts(layer, has_projections, operands, cache)?;
    check_shapes(layer, operands, None)
}

/// Each gradient must be that of a tensor that is there, in its shape.
pub(super) fn gradients(
    runtime: &Runtime,
    weights: &LayerWeights,
    operands: &Operands<View>,
    gradients: &LayerGradients<View>,
) -> Result<()> {
    check_floats(GRAD_OUTPUT, gradients.output.layout(), operands.output.layout().shape())?;
    for (&of, (gradient, _)) in &gradients.wanted {
        let own = tensor(of, weights, operands)?;
        check_floats(of.name(), gradient.layout(), own.layout().shape())?;
        let sums = Accumulator::layout(gradient.layout())?;
        runtime.check_buffer_size(of.name(), sums.buffer_size())?;
    }
    Ok(())
}

fn tensor<'a>(
    of: GradientOf,
    weights: &'a LayerWeights,
    operands: &'a Operands<View>,
) -> Result<&'a View> {
    let absent = |expected: String| Error::presence(of.name(), expected, "none");
    let weights_of = |projection: Projection| {
        weights.get(projection).ok_or_else(|| absent(format!("{projection} in the layer")))
    };
    match of {
        GradientOf::Input if operands.projected.is_some() => {
            Err(absent("an input in the call, and not its projections".into()))
        }
        GradientOf::Projected(projection) => {
            let is_given = operands.projected.is_some() && projection < Projection::Output;
            let absent = || absent(format!("what {projection} gives, from LayerCall::projected"));
            is_given.then(|| operands.tokens_of(projection)).ok_or_else(absent)
        }
        GradientOf::QueryNorm | GradientOf::KeyNorm => {
            let norms =
                weights.norms.as_ref().ok_or_else(|| absent("a norm in the layer".into()))?;
            Ok(&norms[usize::from(of == GradientOf::KeyNorm)])
        }
        GradientOf::Input => Ok(&operands.input),
        GradientOf::Memory => {
            operands.memory.as_ref().ok_or_else(|| absent("a memory in the call".into()))
        }
        GradientOf::Weight(projection) => Ok(&weights_of(projection)?.weight),
        GradientOf::Bias(projection) => {
            let bias = weights_of(projection)?.bias.as_ref();
            bias.ok_or_else(|| absent(format!("a bias in {projection}'s weights")))
        }
        GradientOf::Extra(input) if !input.is_differentiable() => {
            Err(Error::presence(of.name(), "none, since a mask has no gradient", "one"))
        }
        GradientOf::Extra(input) => {
            let extra = operands.extras.iter().rfind(|(role, _)| *role == input);
            let absent = || absent(format!("the input {input}, from LayerCall::with"));
            extra.map(|(_, tensor)| tensor).ok_or_else(absent)
        }
    }
}

/// Each operation checks its own tensors against its plan. This finds what none of them can.
pub(super) fn as_planned(
    plan: &LayerBackwardPlan,
    operands: &Operands<View>,
    gradients: &LayerGradients<View>,
) -> Result<()> {
    gradients.check_planned(&plan.wanted, GradientOf::name)?;
    match (plan.has_memory, operands.memory.is_some()) {
        (true, false) => Err(Error::presence("memory", "this tensor, as planned", "none")),
        (false, true) => Err(Error::presence("memory", "no such tensor, as planned", "one")),
        _ => Ok(()),
    }
}

pub(super) fn buffers(
    weights: &LayerWeights,
    operands: &Operands<View>,
    gradients: &LayerGradients<View>,
) -> Result<()> {
    let mut read = Vec::from_iter(operands.read());
    read.extend(weights.projections.iter().flat_map(LinearWeights::named));
    read.extend(NORMS.into_iter().zip(weights.norms.iter().flatten()));
    let written = gradients.wanted.iter().map(|(of, (gradient, _))| (of.name(), gradient));
    let written: Vec<_> = written.collect();
    check_buffers(&read, &written)?;
    check_in_place(&[(GRAD_OUTPUT, &gradients.output)], &written)
}
