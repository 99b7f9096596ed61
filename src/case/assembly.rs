//! Calls in the words of case files, for bindings that hold the large tensors themselves.

use super::container::Container;
use super::names::expected_gradients;
use super::read_call;
use crate::error::{Error, Result};
use crate::spec::{Attention, GRAD_LSE, GRAD_OUTPUT, Input, Inputs};
use crate::tensor::HostTensor;

/// The input of this name, if it holds numbers that have a gradient. Those need no reading.
pub fn input_of_numbers(name: &str) -> Option<Input> {
    Input::ALL.into_iter().find(|input| input.name() == name && input.is_differentiable())
}

/// A call from a JSON `description`, the caller's `own` tensors, and a safetensors `file` of the rest,
/// such as masks and lengths. `convert` brings those that are inputs into the caller's form.
///
/// The batch and the seed come from the file and the description. Shapes are checked when the call runs.
pub fn assemble<T: Clone>(
    description: &str,
    own: &Inputs<T>,
    file: &[u8],
    mut convert: impl FnMut(&HostTensor<'_>) -> Result<T>,
) -> Result<(Attention, Inputs<T>)> {
    let container = Container::read(file)?;
    let is_in_file = |name: &&str| container.tensor(name).is_some();
    if let Some(name) = own.iter().map(|(input, _)| input.name()).find(is_in_file) {
        return Err(Error::presence(name, "one tensor", "two"));
    }
    let results = expected_gradients().map(|(_, name)| name);
    if let Some(name) = results.chain(["expected", GRAD_OUTPUT, GRAD_LSE]).find(is_in_file) {
        return Err(Error::presence(name, "none among a call's inputs", "one"));
    }
    let (attention, arrays) = read_call(&container, description, |_| Ok(Inputs::none()))?;
    arrays.layouts()?;
    let read = arrays.try_map(|_, array| convert(array))?;
    Ok((attention, own.iter().fold(read, |all, (input, tensor)| all.with(input, tensor.clone()))))
}
