//! The gradients that go into a backward pass, and those that come out of it.

use std::collections::BTreeMap;

use super::{Input, Inputs, Shape};
use crate::error::{Error, Result};
use crate::tensor::{HostTensor, Layout, check_floats};

/// The names in case files and error messages.
pub(crate) const GRAD_OUTPUT: &str = "grad_output";
pub(crate) const GRAD_LSE: &str = "grad_lse";

/// The gradient of a loss with respect to a call's results, as host arrays, layouts or device tensors.
#[derive(Clone, Debug)]
pub struct OutputGradients<T> {
    output: T,
    lse: Option<T>,
}

impl<T> OutputGradients<T> {
    /// The gradient of the output, `[B, H, Lq, Dv]`, in any float type.
    pub fn new(output: impl Into<T>) -> Self {
        Self { output: output.into(), lse: None }
    }

    /// Adds the gradient of `lse`, `[B, H, Lq]`, for a loss that depends on it.
    #[must_use]
    pub fn with_lse(self, lse: impl Into<T>) -> Self {
        Self { lse: Some(lse.into()), ..self }
    }

    /// The gradient of the output.
    pub fn output(&self) -> &T {
        &self.output
    }

    /// The gradient of `lse`, if there is one.
    pub fn lse(&self) -> Option<&T> {
        self.lse.as_ref()
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> OutputGradients<U> {
        OutputGradients { output: convert(&self.output), lse: self.lse().map(convert) }
    }

    /// `convert` also gets each tensor's name.
    pub(crate) fn try_map<'a, U>(
        &'a self,
        convert: impl Fn(&'static str, &'a T) -> Result<U>,
    ) -> Result<OutputGradients<U>> {
        let output = convert(GRAD_OUTPUT, &self.output)?;
        Ok(OutputGradients {
            output,
            lse: self.lse().map(|lse| convert(GRAD_LSE, lse)).transpose()?,
        })
    }
}

impl OutputGradients<HostTensor<'_>> {
    /// The layouts that the arrays get on a device.
    pub(crate) fn layouts(&self) -> Result<OutputGradients<Layout>> {
        self.try_map(|name, array| array.layout(name))
    }
}

impl OutputGradients<Layout> {
    pub(crate) fn check(&self, shape: &Shape) -> Result<()> {
        check_floats(GRAD_OUTPUT, &self.output, &shape.output())?;
        self.lse().map_or(Ok(()), |lse| check_floats(GRAD_LSE, lse, &shape.lse()))
    }
}

/// The gradients of some of a call's inputs: where a backward pass writes them, or its results.
///
/// Each has its input's shape, so it is summed over the axes that the input broadcasts. On a device
/// it may have any float type and any strides. A backward pass computes only the gradients that are
/// named here.
#[derive(Clone, Debug, PartialEq)]
pub struct Gradients<T> {
    /// With whether the pass adds to what the tensor holds.
    tensors: BTreeMap<Input, (T, bool)>,
}

impl<T> Gradients<T> {
    /// No gradient yet.
    pub fn new() -> Self {
        Self { tensors: BTreeMap::new() }
    }

    /// Asks for an input's gradient, which replaces what `tensor` holds.
    #[must_use]
    pub fn with(mut self, input: Input, tensor: impl Into<T>) -> Self {
        self.tensors.insert(input, (tensor.into(), false));
        self
    }

    /// Asks for an input's gradient, which is added to what `tensor` holds.
    #[must_use]
    pub fn adding_to(mut self, input: Input, tensor: impl Into<T>) -> Self {
        self.tensors.insert(input, (tensor.into(), true));
        self
    }

    /// The gradient of an input, if it was asked for.
    pub fn get(&self, input: Input) -> Option<&T> {
        self.tensors.get(&input).map(|(tensor, _)| tensor)
    }

    /// Every gradient, with the input that it belongs to.
    pub fn iter(&self) -> impl Iterator<Item = (Input, &T)> {
        self.tensors.iter().map(|(&input, (tensor, _))| (input, tensor))
    }

    pub(crate) fn adds_to(&self, input: Input) -> bool {
        self.tensors.get(&input).is_some_and(|&(_, adds)| adds)
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> Gradients<U> {
        let tensors = self.tensors.iter();
        let tensors = tensors.map(|(&input, (tensor, adds))| (input, (convert(tensor), *adds)));
        Gradients { tensors: tensors.collect() }
    }
}

impl<T> Default for Gradients<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Inputs<T> {
    /// Every input of these that has a gradient.
    pub fn differentiable(&self) -> Vec<Input> {
        self.iter().map(|(input, _)| input).filter(|input| input.is_differentiable()).collect()
    }

    pub(crate) fn check_backward(&self) -> Result<()> {
        let expected = "none in a backward pass, which takes plain keys and rows, or key_starts";
        self.serving_input().map_or(Ok(()), |name| Err(Error::presence(name, expected, "one")))
    }

    /// The input whose gradient is asked for.
    pub(crate) fn wanted(&self, input: Input) -> Result<&T> {
        let name = input.gradient_name();
        if !input.is_differentiable() {
            let what = if input.is_mask() { "a mask" } else { "a tensor of the caller's own" };
            return Err(Error::presence(
                name,
                format!("none, since {what} has no gradient"),
                "one",
            ));
        }
        let absent = || Error::presence(name, format!("the input {input} in the call"), "none");
        self.get(input).ok_or_else(absent)
    }
}
