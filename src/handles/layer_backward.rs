//! Plans of a layer's backward pass.

use std::marker::PhantomData;

use super::{Engine, LayerCall, LayerWeights, Recording, Runner, Tensor};
use crate::error::Result;
use crate::layer;
use crate::layer::{Layer, LayerGradients};
use crate::tensor::Layout;

/// The backward pass of a [`Layer`], to be recorded any number of times.
///
/// It recomputes the projections and attention from the call's input, so the forward pass stores
/// no tensor for it, and all layers share its scratch memory. The same tensors always give the same
/// bits. As with a [`LayerPlan`](super::LayerPlan), lengths, batch sizes and buffers may change from
/// call to call. So may the dropout seed, and which gradients are added to.
#[derive(Debug)]
pub struct LayerBackwardPlan<R>(layer::LayerBackwardPlan, PhantomData<R>);

/// One forward pass of a layer, for its backward pass, as [`Saved`](super::Saved) is for attention.
/// Leave the weights, and all that the call read, as the pass found them.
#[derive(Clone, Debug)]
pub struct SavedLayer<R>(pub(super) layer::SavedLayer, pub(super) PhantomData<R>);

impl<R: Runner> Engine<R> {
    /// Checks a layer's backward pass, and compiles what the wanted `gradients` need. `T` is
    /// [`Layout`] or [`Tensor`].
    ///
    /// `layer`, `weights` and `call` are those of the forward pass, and the call has no cache.
    pub fn plan_layer_backward<T: AsRef<Layout>>(
        &self,
        layer: &Layer,
        weights: &LayerWeights<R>,
        call: &LayerCall<'_, T, R>,
        gradients: &LayerGradients<T>,
    ) -> Result<LayerBackwardPlan<R>> {
        layer::LayerBackwardPlan::new(&self.0, layer, &weights.views(), &call.0, gradients)
            .map(|plan| LayerBackwardPlan(plan, PhantomData))
    }
}

impl<R: Runner> LayerBackwardPlan<R> {
    /// Adds the pass to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing.
    pub fn encode(
        &self,
        encoder: &mut R::Encoder,
        saved: &SavedLayer<R>,
        gradients: &LayerGradients<Tensor<R>>,
    ) -> Result<()> {
        self.recording(saved, gradients)?.encode(encoder)
    }

    /// The pass as a recording, which can be joined to others or submitted in slices.
    pub fn recording(
        &self,
        saved: &SavedLayer<R>,
        gradients: &LayerGradients<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let commands = self.0.after(&saved.0, &gradients.map(Tensor::view))?;
        Ok(Recording::new(&self.0.projections.runtime, commands))
    }
}
