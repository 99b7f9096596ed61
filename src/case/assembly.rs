//! Calls in the words of case files, for bindings that hold the large tensors themselves.

use super::container::Container;
use super::names::{expected_gradients, tensor_name, user_input, user_name};
use super::{check_projections, read_call};
use crate::error::{Error, Result};
use crate::spec::{Attention, GRAD_LSE, GRAD_OUTPUT, Input, Inputs, Lengths};
use crate::tensor::HostTensor;

/// The input of this name, if it holds numbers that have a gradient. Those need no reading.
pub fn input_of_numbers(name: &str) -> Option<Input> {
    Input::ALL.into_iter().find(|input| input.name() == name && input.is_differentiable())
}

/// A call from a JSON `description`, the caller's `own` tensors by name, and a safetensors `file` of the
/// rest, such as masks and lengths. `convert` brings those that are inputs into the caller's form.
///
/// If there are `cached` inputs, they give `q`, the keys, the values and the lengths. The rest of the
/// batch and the seed come from the file and the description. Shapes are checked when the call runs.
pub fn assemble<T: Clone>(
    description: &str,
    own: &[(impl AsRef<str>, T)],
    cached: Option<Inputs<T>>,
    file: &[u8],
    mut convert: impl FnMut(&HostTensor<'_>) -> Result<T>,
) -> Result<(Attention, Inputs<T>)> {
    let container = Container::read(file)?;
    let results = expected_gradients().map(|(_, name)| name);
    let mut strays = results.chain(["expected", GRAD_OUTPUT, GRAD_LSE]);
    if let Some(name) = strays.find(|name| container.tensor(name).is_some()) {
        return Err(Error::presence(name, "none among a call's inputs", "one"));
    }
    let (mut attention, arrays) = read_call(&container, description)?;
    arrays.layouts()?;
    let mut inputs = arrays.try_map(|_, array| convert(array))?;
    if let Some(cached) = cached {
        inputs = with_cache(inputs, cached)?;
    }
    for (name, tensor) in own {
        let input = match user_name(name.as_ref()) {
            Some(user) => {
                let input = user_input(attention.custom.tensors.len(), name.as_ref())?;
                attention.custom = attention.custom.tensor(user, input);
                input
            }
            None => input_on_device(name.as_ref())?,
        };
        inputs = with_new(inputs, input, tensor)?;
    }
    check_projections(&inputs)?;
    Ok((attention, inputs))
}

fn input_on_device(name: &str) -> Result<Input> {
    let name = tensor_name(name)?;
    let input = Input::ALL.into_iter().chain([Input::PageTable]).find(|own| own.name() == name);
    input.ok_or_else(|| {
        Error::presence(name, "an array that the host can read", "a tensor on the device")
    })
}

fn with_new<T: Clone>(inputs: Inputs<T>, input: Input, tensor: &T) -> Result<Inputs<T>> {
    if inputs.has(input) {
        return Err(Error::presence(input, "one tensor", "two"));
    }
    Ok(inputs.with(input, tensor.clone()))
}

fn with_cache<T: Clone>(read: Inputs<T>, mut cached: Inputs<T>) -> Result<Inputs<T>> {
    if read.batch.lengths != Lengths::default() || read.batch.page_table.is_some() {
        return Err(Error::presence("the lengths and pages", "only the cache's own", "others"));
    }
    cached.dropout_seed = read.dropout_seed;
    cached.batch.segment_ids.clone_from(&read.batch.segment_ids);
    cached.batch.global_mask.clone_from(&read.batch.global_mask);
    read.iter().try_fold(cached, |all, (input, tensor)| with_new(all, input, tensor))
}
