//! The operations around attention.

use std::marker::PhantomData;

use ndarray::Array3;

use super::{Engine, LinearWeights, Recording, Runner, Tensor};
use crate::error::Result;
use crate::ops::{self, Angles};
use crate::runtime::Runtime;
use crate::spec::{Outputs, Rotary};
use crate::tensor::Layout;

/// PyTorch's `nn.Linear`, from `[…, inputs]` to `[…, outputs]`. Each tensor has its own float type,
/// and sums are in f32.
///
/// ```
/// use wgpu_attention::{Element, Engine, Layout, Linear, LinearWeights, ndarray::array};
///
/// # pollster::block_on(async {
/// let engine = Engine::open().await?;
/// let weights = LinearWeights::new(engine.upload(array![[1_f32, 2.0], [3.0, 4.0], [5.0, 6.0]])?);
/// let input = engine.upload(array![[1_f32, 10.0]])?;
/// let output = engine.allocate(Layout::new(Element::F32, [1, 3]))?;
///
/// let linear = Linear::new(&engine, &weights, &input, &output)?;
/// engine.submit(&linear.recording(&input, &output)?).await?;
/// assert_eq!(engine.download(&output).await?, array![[21.0, 43.0, 65.0]].into_dyn());
/// # Ok::<(), wgpu_attention::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Linear<R>(pub(super) ops::Linear, pub(super) Runtime, pub(super) PhantomData<R>);

impl<R: Runner> Linear<R> {
    /// Compiles for tensors like these, which are layouts or tensors. Their element types and
    /// alignment stay as planned. The number of rows may change, so plan with the largest that is usual.
    pub fn new(
        engine: &Engine<R>,
        weights: &LinearWeights<R>,
        input: impl AsRef<Layout>,
        output: impl AsRef<Layout>,
    ) -> Result<Self> {
        let compiled =
            ops::Linear::by_itself(&engine.0, &weights.0, input.as_ref(), output.as_ref())?;
        Ok(Self(compiled, engine.0.runtime.clone(), PhantomData))
    }

    /// Multiplies the product, but not the bias, by a finite `scale`, as LoRA does. It compiles nothing.
    pub fn scaled(self, scale: f32) -> Result<Self> {
        Ok(Self(self.0.scaled(scale)?, self.1, PhantomData))
    }

    /// As [`recording`](Self::recording), and adds to what the output holds, as an adapter or a
    /// residual connection does.
    pub fn adding_to(&self, input: &Tensor<R>, output: &Tensor<R>) -> Result<Recording<R>> {
        Ok(Recording::new(&self.1, self.0.writing(&input.0, &output.0, ops::Writing::Adding)?))
    }

    /// The map on these tensors. The output may share a buffer with the others, but no byte.
    pub fn recording(&self, input: &Tensor<R>, output: &Tensor<R>) -> Result<Recording<R>> {
        Ok(Recording::new(&self.1, self.0.commands(&input.0, &output.0)?))
    }
}

/// Applies [`Rotary`] embeddings to queries or keys, `[B, H, L, D]`.
///
/// Angles are computed in integers, so they stay accurate at positions such as 2³².
#[derive(Clone, Debug)]
pub struct Rotation<R>(pub(super) ops::Rotation, pub(super) Runtime, pub(super) PhantomData<R>);

impl<R: Runner> Rotation<R> {
    /// Compiles for tensors like these, which are layouts or tensors. As with a [`Plan`], their head
    /// size, element types and alignment stay as planned, and all else may change.
    ///
    /// [`Plan`]: super::Plan
    pub fn new(
        engine: &Engine<R>,
        rotary: &Rotary,
        input: impl AsRef<Layout>,
        output: impl AsRef<Layout>,
    ) -> Result<Self> {
        let compiled = ops::Rotation::new(&engine.0, rotary, input.as_ref(), output.as_ref())?;
        Ok(Self(compiled, engine.0.runtime.clone(), PhantomData))
    }

    /// The backward pass, which turns the gradient of rotated heads back. Record it at the positions of
    /// the forward pass, with `grad_output` as its input.
    pub fn backward(
        engine: &Engine<R>,
        rotary: &Rotary,
        grad_output: impl AsRef<Layout>,
        grad_input: impl AsRef<Layout>,
    ) -> Result<Self> {
        let compiled =
            ops::Rotation::inverse(&engine.0, rotary, grad_output.as_ref(), grad_input.as_ref())?;
        Ok(Self(compiled, engine.0.runtime.clone(), PhantomData))
    }

    /// Rotates each row to a position of its own on each [axis](Rotary::axes). `positions` is
    /// `[axes or 1, B or 1, L]`. The output may be the same view as the input.
    pub fn recording_at(
        &self,
        input: &Tensor<R>,
        output: &Tensor<R>,
        positions: &Array3<i64>,
    ) -> Result<Recording<R>> {
        Ok(Recording::new(&self.1, self.0.commands(&input.0, &output.0, Angles::Each(positions))?))
    }

    /// Rotates row `r` of item `b` to the position `positions[b] + r`. One position can serve all
    /// items. The output may be the same view as the input.
    pub fn recording(
        &self,
        input: &Tensor<R>,
        output: &Tensor<R>,
        positions: &[i64],
    ) -> Result<Recording<R>> {
        Ok(Recording::new(&self.1, self.0.commands(&input.0, &output.0, Angles::From(positions))?))
    }
}

/// The RMS norm of each row: `weight * x / sqrt(mean(x²) + epsilon)`. On `[B, H, L, D]` it is the
/// norm of queries and keys that Qwen3 has. Sums are in f32.
#[derive(Clone, Debug)]
pub struct RmsNorm<R>(pub(super) ops::RmsNorm, Runtime, PhantomData<R>);

impl<R: Runner> RmsNorm<R> {
    /// Compiles for tensors like these. `weight` has one number for each of up to 131,072 columns.
    pub fn new(
        engine: &Engine<R>,
        weight: &Tensor<R>,
        epsilon: f32,
        input: impl AsRef<Layout>,
        output: impl AsRef<Layout>,
    ) -> Result<Self> {
        let parameters = ops::NormWeight { weight: weight.view(), epsilon };
        let compiled = ops::RmsNorm::new(&engine.0, parameters, input.as_ref(), output.as_ref())?;
        Ok(Self(compiled, engine.0.runtime.clone(), PhantomData))
    }

    /// The norm of these rows. The output may be the same view as the input.
    pub fn recording(&self, input: &Tensor<R>, output: &Tensor<R>) -> Result<Recording<R>> {
        Ok(Recording::new(&self.1, self.0.commands(&input.0, &output.0)?))
    }
}

/// Copies a tensor to another of its shape, in any float type and at any strides. It rounds to the
/// nearest number, and to infinity past the largest.
#[derive(Clone, Debug)]
pub struct Cast<R>(ops::Cast, Runtime, PhantomData<R>);

impl<R: Runner> Cast<R> {
    /// Compiles for tensors like these. Their element types and alignment stay as planned.
    pub fn new(
        engine: &Engine<R>,
        input: impl AsRef<Layout>,
        output: impl AsRef<Layout>,
    ) -> Result<Self> {
        let compiled = ops::Cast::new(&engine.0, input.as_ref(), output.as_ref())?;
        Ok(Self(compiled, engine.0.runtime.clone(), PhantomData))
    }

    /// The copy of these tensors. They may share a buffer, but no byte.
    pub fn recording(&self, input: &Tensor<R>, output: &Tensor<R>) -> Result<Recording<R>> {
        Ok(Recording::new(&self.1, self.0.commands(("input", &input.0), ("output", &output.0))?))
    }
}

/// Merges the results of two calls on [ranges of the keys](crate::Inputs::key_range) into the
/// result over both. Repeat it for more parts.
///
/// Both parts need their [statistics](Outputs::with_statistics). A row in which a part saw no key
/// takes the other part's result, whatever the empty part's output holds.
#[derive(Clone, Debug)]
pub struct Merge<R>(ops::Merge, Runtime, PhantomData<R>);

impl<R: Runner> Merge<R> {
    /// Compiles for results like these. `T` is [`Layout`] or [`Tensor`]. The outputs' element types
    /// and alignment stay as planned, and all else may change.
    pub fn new<T: AsRef<Layout>>(
        engine: &Engine<R>,
        first: &Outputs<T>,
        second: &Outputs<T>,
        merged: &Outputs<T>,
    ) -> Result<Self> {
        let compiled = ops::Merge::new(&engine.0, first, second, merged)?;
        Ok(Self(compiled, engine.0.runtime.clone(), PhantomData))
    }

    /// Writes `merged`'s output, and any `lse` and statistics that it has. It may be one of the parts.
    pub fn recording(
        &self,
        first: &Outputs<Tensor<R>>,
        second: &Outputs<Tensor<R>>,
        merged: &Outputs<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let [first, second, merged] =
            [first, second, merged].map(|result| result.map(Tensor::view));
        Ok(Recording::new(&self.1, self.0.commands(&first, &second, &merged)?))
    }
}
