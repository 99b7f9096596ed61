//! Plans of a layer's backward pass.

use super::{Engine, LayerCall, LayerWeights, Recording, Tensor, wgpu};
use crate::error::Result;
use crate::layer;
use crate::layer::{Layer, LayerGradients};
use crate::tensor::Layout;

/// The backward pass of a [`Layer`], to be recorded any number of times.
///
/// It recomputes the projections and attention from the call's input, so the forward pass stores
/// nothing for it, and all layers share its scratch memory. The same tensors always give the same
/// bits. As with a [`LayerPlan`](super::LayerPlan), lengths, batch sizes and buffers may change from
/// call to call. So may the dropout seed, and which gradients are added to.
#[derive(Debug)]
pub struct LayerBackwardPlan {
    plan: layer::LayerBackwardPlan,
}

impl Engine {
    /// Checks a layer's backward pass, and compiles what the wanted `gradients` need. `T` is
    /// [`Layout`] or [`Tensor`].
    ///
    /// `layer`, `weights` and `call` are those of the forward pass, and the call has no cache.
    pub fn plan_layer_backward<T: AsRef<Layout>>(
        &self,
        layer: &Layer,
        weights: &LayerWeights,
        call: &LayerCall<'_, T>,
        gradients: &LayerGradients<T>,
    ) -> Result<LayerBackwardPlan> {
        layer::LayerBackwardPlan::new(&self.context, layer, &weights.views(), &call.call, gradients)
            .map(|plan| LayerBackwardPlan { plan })
    }
}

impl LayerBackwardPlan {
    /// Adds the pass to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing.
    ///
    /// The weights and all that the call reads must be as the forward pass found them, so a call
    /// whose output is its input is refused. The call's outputs are neither read nor written.
    pub fn encode(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        call: LayerCall<'_, Tensor>,
        gradients: &LayerGradients<Tensor>,
    ) -> Result<()> {
        self.recording(call, gradients)?.encode(encoder)
    }

    /// The pass as a recording, which can be joined to others or submitted in slices.
    pub fn recording(
        &self,
        call: LayerCall<'_, Tensor>,
        gradients: &LayerGradients<Tensor>,
    ) -> Result<Recording> {
        let commands = self.plan.commands(&call.into_views(), &gradients.map(Tensor::view))?;
        Ok(Recording::new(&self.plan.projections.runtime, commands))
    }
}
