//! The gradients in a case file: those that go into the backward pass, and those that it expects.

use ndarray::ArrayD;

use super::container::Container;
use super::names::expected_gradients;
use crate::error::{Error, Result};
use crate::spec::{Arrays, GRAD_LSE, GRAD_OUTPUT, Gradients, OutputGradients, Shape};
use crate::tensor::{Extent, HostTensor, check_shape, collect_array};

pub(super) fn read_given(
    container: &Container,
    shape: &Shape,
) -> Result<Option<OutputGradients<HostTensor<'static>>>> {
    let Some(output) = container.tensor(GRAD_OUTPUT) else {
        let mut dependents = expected_gradients().map(|(_, name)| name).chain([GRAD_LSE]);
        return match dependents.find(|name| container.tensor(name).is_some()) {
            Some(name) => {
                Err(Error::presence(GRAD_OUTPUT, format!("this tensor beside {name}"), "none"))
            }
            None => Ok(None),
        };
    };
    let mut given = OutputGradients::<HostTensor>::new(output.numbers()?);
    if let Some(lse) = container.tensor(GRAD_LSE) {
        given = given.with_lse(lse.numbers()?);
    }
    given.layouts()?.check(shape)?;
    Ok(Some(given))
}

/// Each gets exactly its input's shape, though the file may give it more or fewer leading axes.
pub(super) fn read_expected(
    container: &Container,
    arrays: &Arrays,
) -> Result<Gradients<ArrayD<f32>>> {
    let mut expected = Gradients::new();
    for (input, name) in expected_gradients() {
        let Some(tensor) = container.tensor(name) else { continue };
        let absent = || Error::presence(name, format!("the tensor {input} in the case"), "none");
        let values = arrays.get(input).ok_or_else(absent)?.values();
        let extents: Vec<_> = values.shape().iter().copied().map(Extent::Exactly).collect();
        check_shape(name, tensor.shape(), &extents)?;
        let gradient = collect_array(name, values.shape(), tensor.floats()?.into_iter())?;
        expected = expected.with(input, gradient);
    }
    Ok(expected)
}
