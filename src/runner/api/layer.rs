//! Plans of whole layers.

use super::{
    Engine, KvCache, LayerCall, LayerWeights, Linear, Plan, Recording, Rotation, Tensor, wgpu,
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
pub struct LayerPlan {
    plan: layer::LayerPlan,
    attention: Plan,
    linears: Vec<Linear>,
    rotation: Option<Rotation>,
}

impl Engine {
    /// Checks a layer against its weights and a call, and compiles what it may need. `T` is
    /// [`Layout`] or [`Tensor`]. A cache is left as it is.
    ///
    /// Plan with the longest input that is usual. With a cache, any plan serves both prompts and
    /// single tokens. A call that
    /// only reads a cache can name a memory here, to plan for its layout in [`LayerPlan::append`].
    pub fn plan_layer<T: AsRef<Layout>>(
        &self,
        layer: &Layer,
        weights: &LayerWeights,
        call: &LayerCall<'_, T>,
    ) -> Result<LayerPlan> {
        let plan = layer::LayerPlan::new(&self.context, layer, &weights.views(), &call.call)?;
        let runtime = || self.context.runtime.clone();
        let linears = plan.projections.linears.iter().cloned();
        Ok(LayerPlan {
            attention: Plan { compiled: plan.attention.clone() },
            linears: linears.map(|compiled| Linear { runtime: runtime(), compiled }).collect(),
            rotation: plan
                .projections
                .rotation
                .clone()
                .map(|compiled| Rotation { runtime: runtime(), compiled }),
            plan,
        })
    }
}

impl LayerPlan {
    /// Adds the whole layer to the application's encoder. It does not submit, wait or compile. On an
    /// error it has recorded nothing, and a cache is as it was.
    pub fn encode(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        call: LayerCall<'_, Tensor>,
    ) -> Result<()> {
        self.record_then(call, |recording| recording.encode(encoder))
    }

    /// The whole layer as a recording, which can be joined to others or submitted in slices.
    pub fn recording(&self, call: LayerCall<'_, Tensor>) -> Result<Recording> {
        self.record_then(call, Ok)
    }

    /// Projects keys and values from `memory`, `[B, Lk, memory_width]`, rotates the keys if the
    /// layer does, and appends both to a cache, which later calls can [read](LayerCall::reading).
    pub fn append(&self, memory: &Tensor, cache: &mut KvCache) -> Result<Recording> {
        Ok(Recording::new(
            &self.attention.compiled.runtime,
            self.plan.append(&memory.view, &mut cache.cache)?,
        ))
    }

    /// One projection, by itself. Its heads are f32 `[B, L, heads × size]`, which
    /// [`Layout::split_heads`] views as the other operations take them. Under
    /// [`Tiling::Matrix`](super::Tiling::Matrix), the heads of an f16 input are f16.
    pub fn projection(&self, projection: Projection) -> Option<&Linear> {
        self.linears.get(projection as usize)
    }

    /// The rotation of queries and keys, by itself.
    pub fn rotation(&self) -> Option<&Rotation> {
        self.rotation.as_ref()
    }

    /// Attention, by itself.
    pub fn attention(&self) -> &Plan {
        &self.attention
    }

    fn record_then<R>(
        &self,
        call: LayerCall<'_, Tensor>,
        finish: impl FnOnce(Recording) -> Result<R>,
    ) -> Result<R> {
        self.plan.record_then(call.into_views(), |commands| {
            finish(Recording::new(&self.attention.compiled.runtime, commands))
        })
    }
}
