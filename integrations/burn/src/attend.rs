//! Attention as a function of burn's tensors.

use burn::backend::{
    BackendTensor, Cube, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind,
};
use burn::tensor::{Device, Tensor};
use wgpu_attention::{Attention, Error, Input, Inputs, Mismatch, Result};

use crate::autodiff::{MOST_PARENTS, track};
use crate::fusion::Resolve;
use crate::passes::{forward, required};
use crate::{Operand, engine};

/// Attends, and returns `[batch, heads, queries, value size]` in the element type of `q`.
///
/// [`Input`] gives each tensor's shape. They may be permuted, sliced or expanded, and must all be on
/// one device from [`open`](crate::open) or [`adopt`](crate::adopt). The call is queued behind burn's
/// earlier work. Under autodiff, every input that requires a gradient gets one.
///
/// # Panics
///
/// This call does not. burn's `backward` cannot return an error, so it panics if the device fails
/// during this call's backward pass.
pub fn attend(attention: &Attention, inputs: &Inputs<Operand>) -> Result<Tensor<4>> {
    let engine = engine(&common_device(inputs)?)?;
    let autodiff = common_context(inputs)?;
    let tracked =
        inputs.iter().filter_map(|(input, tensor)| Some((input, tensor.tracked()?.node())));
    let (wanted, parents): (Vec<_>, Vec<_>) = tracked.unzip();
    if wanted.len() > MOST_PARENTS {
        let expected = format!("at most {MOST_PARENTS} that require gradients");
        return Err(Error::Limit(Mismatch::new("inputs", expected, wanted.len())));
    }

    let data = inputs.try_map(|input, tensor| tensor.data(input))?;
    let (output, saved) = forward(engine, attention, data, wanted)?;

    let output = Cube::wrap(output);
    let kind = if autodiff == DispatchAutodiffContext::Disabled {
        DispatchTensorKind::Cube(BackendTensor::Float(output))
    } else {
        let node = BackendTensor::Autodiff(track(output, parents, saved));
        DispatchTensorKind::Autodiff(Box::new(DispatchTensorKind::Cube(node)))
    };
    Ok(Tensor::from_dispatch(DispatchTensor { kind, autodiff }))
}

fn common_device(inputs: &Inputs<Operand>) -> Result<Device> {
    let device = required(inputs, Input::Q).device();
    match inputs.iter().find(|(_, tensor)| tensor.device() != device) {
        None => Ok(device),
        Some((input, stray)) => {
            let expected = format!("a tensor on the device of q, {device:?}");
            Err(Error::Value(Mismatch::new(input, expected, format!("{:?}", stray.device()))))
        }
    }
}

/// As in burn's own operations, a tensor without autodiff joins the others as a constant.
fn common_context(inputs: &Inputs<Operand>) -> Result<DispatchAutodiffContext> {
    use DispatchAutodiffContext::{Disabled, Enabled};
    inputs.iter().try_fold(Disabled, |common, (input, tensor)| match (common, tensor.context()) {
        (Enabled(others), Enabled(own)) if own != others => {
            let expected = format!("the other inputs' checkpointing strategy, {others:?}");
            Err(Error::Value(Mismatch::new(input, expected, format!("{own:?}"))))
        }
        (Disabled, context) | (context, _) => Ok(context),
    })
}
