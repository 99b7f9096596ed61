//! Plans of whole layers.

use std::marker::PhantomData;

use super::{
    Engine, KvCache, LayerCall, LayerWeights, Linear, Plan, Recording, Rotation, Runner,
    SavedLayer, Tensor,
};
use crate::error::Result;
use crate::layer;
use crate::layer::{Layer, Projection};
use crate::tensor::Layout;

/// A [`Layer`] that is ready to be recorded, whole or an operation at a time.
///
/// As with a [`Plan`], lengths, batch sizes and buffers may change from call to call, and never
/// compile. Queries, keys and values lie in the engine's scratch memory, which all layers share.
#[derive(Debug)]
pub struct LayerPlan<R> {
    plan: layer::LayerPlan,
    attention: Plan<R>,
    linears: Vec<Linear<R>>,
    rotation: Option<Rotation<R>>,
}

impl<R: Runner> Engine<R> {
    /// Checks a layer against its weights and a call, and compiles what it may need. `T` is
    /// [`Layout`] or [`Tensor`]. A cache is left as it is.
    ///
    /// Plan with the longest input that is usual. With a cache, any plan serves both prompts and
    /// single tokens. A call that only reads a cache can name a memory here, to plan for its layout in
    /// [`LayerPlan::append`].
    pub fn plan_layer<T: AsRef<Layout>>(
        &self,
        layer: &Layer,
        weights: &LayerWeights<R>,
        call: &LayerCall<'_, T, R>,
    ) -> Result<LayerPlan<R>> {
        let plan = layer::LayerPlan::new(&self.0, layer, &weights.views(), &call.0)?;
        let runtime = || self.0.runtime.clone();
        let linears = plan.projections.linears.iter().cloned();
        Ok(LayerPlan {
            attention: Plan(plan.attention.clone(), PhantomData),
            linears: linears.map(|compiled| Linear(compiled, runtime(), PhantomData)).collect(),
            rotation: plan
                .projections
                .rotation
                .clone()
                .map(|compiled| Rotation(compiled, runtime(), PhantomData)),
            plan,
        })
    }
}

impl<R: Runner> LayerPlan<R> {
    /// Adds the whole layer to the application's encoder. It does not submit, wait or compile. On an
    /// error it has recorded nothing, and a cache is as it was.
    pub fn encode(
        &self,
        encoder: &mut R::Encoder,
        call: LayerCall<'_, Tensor<R>, R>,
    ) -> Result<()> {
        self.recording(call)?.encode(encoder)
    }

    /// The whole layer as a recording, which can be joined to others or submitted in slices.
    pub fn recording(&self, call: LayerCall<'_, Tensor<R>, R>) -> Result<Recording<R>> {
        Ok(Recording::new(&self.plan.projections.runtime, self.plan.forward(call.into_views())?))
    }

    /// As [`recording`](Self::recording), with what the call saves for its
    /// [backward pass](super::LayerBackwardPlan). A cache is refused, and so is an output that is the input.
    pub fn saving(
        &self,
        call: LayerCall<'_, Tensor<R>, R>,
    ) -> Result<(Recording<R>, SavedLayer<R>)> {
        let (commands, saved) = self.plan.saving(call.into_views())?;
        Ok((
            Recording::new(&self.plan.projections.runtime, commands),
            SavedLayer(saved, PhantomData),
        ))
    }

    /// Projects keys and values from `memory`, `[B, Lk, memory_width]`, rotates the keys if the
    /// layer does, and appends both to a cache, which later calls can [read](LayerCall::reading).
    pub fn append(&self, memory: &Tensor<R>, cache: &mut KvCache<R>) -> Result<Recording<R>> {
        Ok(Recording::new(
            &self.plan.projections.runtime,
            self.plan.append(&memory.0, &mut cache.0)?,
        ))
    }

    /// One projection, by itself. Its heads are f32 `[B, L, heads × size]`, which
    /// [`Layout::split_heads`] views as the other operations take them. Under
    /// [`Tiling::Matrix`](crate::Tiling::Matrix), the heads of an f16 input are f16.
    pub fn projection(&self, projection: Projection) -> Option<&Linear<R>> {
        self.linears.get(projection as usize)
    }

    /// The rotation of queries and keys, by itself.
    pub fn rotation(&self) -> Option<&Rotation<R>> {
        self.rotation.as_ref()
    }

    /// Attention, by itself.
    pub fn attention(&self) -> &Plan<R> {
        &self.attention
    }
}
