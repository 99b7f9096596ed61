//! The forward and the backward pass, on tensors in burn's memory.

use std::sync::{Arc, Mutex};

use burn::backend::wgpu::CubeTensor;
use burn::tensor::DType;
use wgpu_attention::wgpu30::{self, Engine, Recording};
use wgpu_attention::{Attention, Gradients, Input, Inputs, OutputGradients, Outputs, Result};

use crate::sharing::{Loan, allocate, layout};

/// All that a backward pass needs of its forward pass.
#[derive(Clone, Debug)]
pub(crate) struct Saved {
    engine: Engine,
    pass: wgpu30::Saved,
    wanted: Vec<Input>,
    /// `pass` has views of these tensors' memory, so burn must not write over it, reuse it or move it.
    inputs: Inputs<CubeTensor>,
    _outputs: Outputs<CubeTensor>,
    _loan: Arc<Mutex<Loan>>,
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
    if wanted.is_empty() {
        loan.submit(&engine, &engine.record(attention, &views, &output_views)?)?;
        return Ok((output, None));
    }

    let (recording, pass) = engine.record_saving(attention, &views, &output_views)?;
    // burn's backward pass cannot return an error, so what would be refused there is refused here.
    // The engine keeps the plan.
    drop(record_backward(&engine, &pass, &like_inputs(&inputs, &wanted), &like(&output))?);
    loan.submit(&engine, &recording)?;
    let (_outputs, _loan) = (outputs, Arc::new(Mutex::new(loan)));
    Ok((output, Some(Saved { engine, pass, wanted, inputs, _outputs, _loan })))
}

/// The wanted gradients, in the order in which the forward pass was given their inputs.
pub(crate) fn backward(saved: &Saved, grad_output: &CubeTensor) -> Result<Vec<CubeTensor>> {
    let Saved { engine, pass, wanted, inputs, .. } = saved;
    let results = like_inputs(inputs, wanted);
    let (recording, loan) = record_backward(engine, pass, &results, grad_output)?;
    loan.submit(engine, &recording)?;
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

fn record_backward(
    engine: &Engine,
    pass: &wgpu30::Saved,
    results: &[(Input, CubeTensor)],
    grad_output: &CubeTensor,
) -> Result<(Recording, Loan)> {
    let mut loan = Loan::default();
    let grad_output = OutputGradients::new(loan.view("grad_output", grad_output)?);
    let mut gradients = Gradients::new();
    for (input, result) in results {
        gradients = gradients.with(*input, loan.view(input, result)?);
    }
    Ok((engine.record_backward(pass, &grad_output, &gradients)?, loan))
}

fn like(tensor: &CubeTensor) -> CubeTensor {
    allocate(tensor, tensor.meta.shape(), tensor.dtype)
}

fn like_inputs(inputs: &Inputs<CubeTensor>, wanted: &[Input]) -> Vec<(Input, CubeTensor)> {
    wanted.iter().map(|&input| (input, like(required(inputs, input)))).collect()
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
