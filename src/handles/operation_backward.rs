//! The backward pass of an operation by itself.

use std::marker::PhantomData;

use super::{Engine, Linear, Recording, RmsNorm, Runner, Tensor};
use crate::error::Result;
use crate::ops;
use crate::spec::OperationGradients;
use crate::tensor::Layout;

/// The backward pass of a [`Linear`] or an [`RmsNorm`], to be recorded any number of times.
///
/// The same tensors always give the same bits. The number of rows, the buffers and which gradients are
/// added to may change from call to call. Element types and alignment stay as planned.
#[derive(Debug)]
pub struct OperationBackward<R>(ops::OperationBackward, PhantomData<R>);

impl<R: Runner> Linear<R> {
    /// Compiles what the wanted `gradients` need, for an `input` like this one. `T` is [`Layout`] or [`Tensor`].
    pub fn backward<T: AsRef<Layout>>(
        &self,
        engine: &Engine<R>,
        input: impl AsRef<Layout>,
        gradients: &OperationGradients<T>,
    ) -> Result<OperationBackward<R>> {
        let gradients = gradients.map(|tensor| *tensor.as_ref());
        ops::OperationBackward::of_linear(&engine.0, &self.0, input.as_ref(), &gradients)
            .map(|compiled| OperationBackward(compiled, PhantomData))
    }
}

impl<R: Runner> RmsNorm<R> {
    /// As [`Linear::backward`]. A row whose `grad_output` is all zeros counts for nothing, whatever it holds.
    pub fn backward<T: AsRef<Layout>>(
        &self,
        engine: &Engine<R>,
        input: impl AsRef<Layout>,
        gradients: &OperationGradients<T>,
    ) -> Result<OperationBackward<R>> {
        let gradients = gradients.map(|tensor| *tensor.as_ref());
        ops::OperationBackward::of_norm(&engine.0, &self.0, input.as_ref(), &gradients)
            .map(|compiled| OperationBackward(compiled, PhantomData))
    }
}

impl<R: Runner> OperationBackward<R> {
    /// The pass, for the `input` that the forward pass read. That and the weights must be as they were then.
    pub fn recording(
        &self,
        input: &Tensor<R>,
        gradients: &OperationGradients<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let commands = self.0.commands(&input.0, &gradients.map(Tensor::view))?;
        Ok(Recording::new(&self.0.runtime, commands))
    }
}
