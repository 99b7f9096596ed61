//! The forward and the backward pass, on tensors in burn's memory.

use std::sync::Arc;

use burn::backend::wgpu::CubeTensor;
use burn::tensor::DType;
use wgpu_attention::wgpu30::{BackwardPlan, Engine};
use wgpu_attention::{
    Attention, Gradients, Input, Inputs, Layout, OutputGradients, Outputs, Result,
};

use crate::sharing::{Loan, allocate, layout};

/// All that a backward pass needs of its forward pass.
#[derive(Clone, Debug)]
pub(crate) struct Saved {
    engine: Engine,
    attention: Attention,
    inputs: Inputs<CubeTensor>,
    outputs: Outputs<CubeTensor>,
    wanted: Vec<Input>,
    plan: Arc<BackwardPlan>,
}

/// Returns the output and, if any gradient is `wanted`, what its backward pass needs.
pub(crate) fn forward(
    engine: Engine,
    attention: &Attention,
    inputs: Inputs<CubeTensor>,
    wanted: Vec<Input>,
) -> Result<(CubeTensor, Option<Saved>)> {
    let shape = attention.shape(&inputs.try_map(layout)?)?;
    let q = required(&inputs, Input::Q);
    let output = allocate(q, &shape.output(), q.dtype);
    let mut outputs = Outputs::new(output.clone());
    if !wanted.is_empty() {
        outputs = outputs.with_statistics(allocate(q, &shape.statistics(), DType::F32));
    }

    let mut loan = Loan::default();
    let views = inputs.try_map(|input, tensor| loan.view(input, tensor))?;
    let output_views = map_outputs(&outputs, |name, tensor| loan.view(name, tensor))?;
    let plan = engine.plan(attention, &views, &output_views)?;

    // burn's backward pass cannot return an error, so what would be refused there is refused here.
    let backward_plan = if wanted.is_empty() {
        None
    } else {
        let inputs = views.map(|_, view| *view.layout());
        let outputs = map_outputs(&output_views, |_, view| Ok(*view.layout()))?;
        let grad_output = OutputGradients::new(*outputs.output());
        let gradients = wanted.iter().try_fold(Gradients::new(), |gradients, &input| {
            let like = required(&inputs, input);
            Ok(gradients.with(input, Layout::from_shape(like.element(), like.shape())?))
        })?;
        Some(engine.plan_backward(attention, &inputs, &outputs, &grad_output, &gradients)?)
    };

    loan.submit(&engine, &plan.recording(&views, &output_views)?)?;
    let saved = backward_plan.map(|plan| {
        let attention = attention.clone();
        Saved { engine, attention, inputs, outputs, wanted, plan: Arc::new(plan) }
    });
    Ok((output, saved))
}

/// The wanted gradients, in the order in which the forward pass was given their inputs.
pub(crate) fn backward(saved: &Saved, grad_output: &CubeTensor) -> Result<Vec<CubeTensor>> {
    let Saved { engine, attention, inputs, outputs, wanted, plan } = saved;
    let like = |tensor: &CubeTensor| allocate(tensor, tensor.meta.shape(), tensor.dtype);
    let results: Vec<_> = wanted.iter().map(|&input| like(required(inputs, input))).collect();

    let mut loan = Loan::default();
    let inputs = inputs.try_map(|input, tensor| loan.view(input, tensor))?;
    let outputs = map_outputs(outputs, |name, tensor| loan.view(name, tensor))?;
    let grad_output = OutputGradients::new(loan.view("grad_output", grad_output)?);
    let mut gradients = Gradients::new();
    for (&input, result) in wanted.iter().zip(&results) {
        gradients = gradients.with(input, loan.view(input, result)?);
    }

    let record = |plan: &BackwardPlan| plan.recording(&inputs, &outputs, &grad_output, &gradients);
    // The plan took `grad_output` to lie as the output does, but burn may have transposed it.
    let recording = record(plan).or_else(|_| {
        record(&engine.plan_backward(attention, &inputs, &outputs, &grad_output, &gradients)?)
    })?;
    loan.submit(engine, &recording)?;
    Ok(results)
}

/// For `q`, and for roles that were listed from these very inputs.
pub(crate) fn required<T>(inputs: &Inputs<T>, input: Input) -> &T {
    inputs.get(input).expect("the inputs have a tensor in this role")
}

fn map_outputs<T, U>(
    outputs: &Outputs<T>,
    mut convert: impl FnMut(&str, &T) -> Result<U>,
) -> Result<Outputs<U>> {
    let converted = Outputs::new(convert("output", outputs.output())?);
    Ok(match outputs.statistics() {
        Some(statistics) => converted.with_statistics(convert("statistics", statistics)?),
        None => converted,
    })
}
