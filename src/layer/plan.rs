//! A layer with its weights and its compiled shaders.

use super::blocks::check_floats;
use super::call::{CacheUse, Operands};
use super::gpu::{Engine, Plan, Recording, ScratchKind, Tensor, check_buffers};
use super::pointwise::check_in_place;
use super::steps::Steps;
use super::{KvCache, LayerCall, LayerWeights, Linear, Rotation, wgpu};
use crate::{Error, GlobalForm, Input, Layer, Layout, Projection, Result};

/// A [`Layer`] that is ready to be recorded, whole or step by step.
///
/// As with a [`Plan`], lengths, batch sizes and buffers may change from call to call, and never
/// compile. Queries, keys and values lie in the engine's scratch memory, which all layers share.
#[derive(Debug)]
pub struct LayerPlan {
    steps: Steps,
    attention: Plan,
}

impl Engine {
    /// Checks a layer against its weights and a call, and compiles what it may need. `T` is
    /// [`Layout`] or [`Tensor`]. A cache is left as it is.
    ///
    /// Plan with the longest input that is usual: that plan also serves single tokens. A call that
    /// only reads a cache can name a memory here, to plan for its layout in [`LayerPlan::append`].
    pub fn plan_layer<T: AsRef<Layout>>(
        &self,
        layer: &Layer,
        weights: &LayerWeights,
        call: &LayerCall<'_, T>,
    ) -> Result<LayerPlan> {
        layer.check()?;
        let weights = weights.checked(layer)?;
        // Planning looks only at layouts, so these need no memory.
        let unbound = |layout: Layout| Tensor::scratch(ScratchKind::State, layout);
        let mut operands = call.operands.map(|tensor| unbound(*tensor.as_ref()));
        if let (CacheUse::Read(cache), None) = (&call.cache, &operands.memory) {
            let input = operands.input.layout();
            let shape = [input.dims()[1], cache.capacity(), layer.memory_width];
            operands.memory = Some(unbound(Layout::new(input.element(), shape)));
        }
        check_shapes(layer, &operands, call.cache.get())?;
        let steps = Steps::compile(self, layer, weights, &operands)?;
        let (mut inputs, outputs) = steps.attention_operands(&operands, call.cache.get())?;
        if let Some(cache) = call.cache.get() {
            // What a ring holds now need not suit the planned number of queries.
            inputs = inputs.key_lengths(cache.lengths().iter().map(|_| 0));
        }
        Ok(LayerPlan { attention: self.plan(&layer.attention, &inputs, &outputs)?, steps })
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
        let layer = &self.steps.layer;
        check_tokens("memory", memory.layout(), cache.shape.batch, layer.memory_width)?;
        check_cache(layer, cache, cache.shape.batch)?;
        self.steps.append(memory, cache, None)
    }

    /// One projection, as a step by itself. Its heads are f32 `[B, L, heads × size]`, which
    /// [`Layout::split_heads`] views as the other steps take them.
    pub fn projection(&self, projection: Projection) -> Option<&Linear> {
        self.steps.linears.get(projection as usize)
    }

    /// The rotation of queries and keys, as a step by itself.
    pub fn rotation(&self) -> Option<&Rotation> {
        self.steps.rotation.as_ref()
    }

    /// Attention, as a step by itself.
    pub fn attention(&self) -> &Plan {
        &self.attention
    }

    fn record_then<R>(
        &self,
        mut call: LayerCall<'_, Tensor>,
        finish: impl FnOnce(Recording) -> Result<R>,
    ) -> Result<R> {
        let before = call.cache.get().map(|cache| cache.lengths.clone());
        let outcome = self.record(&call.operands, &mut call.cache).and_then(finish);
        if let (Err(_), CacheUse::Append(cache, _), Some(before)) = (&outcome, call.cache, before) {
            cache.lengths = before;
        }
        outcome
    }

    fn record(&self, operands: &Operands<Tensor>, cache: &mut CacheUse<'_>) -> Result<Recording> {
        let Self { steps, attention } = self;
        let (input, (_, source)) = (&operands.input, operands.source());
        match (&*cache, &operands.memory) {
            (CacheUse::Read(_), Some(_)) => {
                return Err(Error::presence(
                    "memory",
                    "none, in a call that only reads a cache",
                    "one",
                ));
            }
            (CacheUse::Read(cache), None) => check_queries(&steps.layer, operands, Some(cache))?,
            _ => check_shapes(&steps.layer, operands, cache.get())?,
        }
        self.check_buffers(operands, cache.get())?;
        let keys = match cache {
            CacheUse::None => steps.keys_and_values(source, &[0])?,
            CacheUse::Read(_) => Recording::new(&steps.engine),
            CacheUse::Append(cache, counts) => steps.append(source, cache, *counts)?,
        };
        let [uncached, queries] = [source, input].map(|tokens| tokens.layout().dims()[2] as u64);
        let positions: Vec<_> = match (steps.layer.attention.query_offset, cache.get()) {
            (Some(offset), _) => vec![offset],
            (None, Some(cache)) => Steps::last_positions(cache.lengths(), queries),
            (None, None) => Steps::last_positions(&[uncached], queries),
        };
        let (inputs, outputs) = steps.attention_operands(operands, cache.get())?;
        Ok(keys
            .then(steps.queries(input, &positions)?)
            .then(attention.recording(&inputs, &outputs)?)
            .then(steps.project_out(input, &operands.output)?))
    }

    /// Each step checks its own tensors. This finds outputs that overlap what another step uses.
    fn check_buffers(&self, operands: &Operands<Tensor>, cache: Option<&KvCache>) -> Result<()> {
        let mut outputs = vec![("output", &operands.output)];
        outputs.extend(operands.weights.iter().map(|weights| ("weights", weights)));
        check_in_place(&[("input", &operands.input), operands.source()], &outputs)?;
        let mut kept: Vec<_> =
            operands.extras.iter().map(|(input, tensor)| (input.name(), tensor)).collect();
        kept.extend(self.steps.linears.iter().flat_map(|linear| linear.weights.named()));
        kept.extend(
            cache
                .iter()
                .flat_map(|cache| [("the cache", cache.keys()), ("the cache", cache.values())]),
        );
        check_buffers(&kept, &outputs)
    }
}

fn check_shapes(layer: &Layer, operands: &Operands<Tensor>, cache: Option<&KvCache>) -> Result<()> {
    check_queries(layer, operands, cache)?;
    let (name, source) = operands.source();
    if operands.memory.is_none() && layer.memory_width != layer.width {
        return Err(Error::presence(
            "memory",
            format!("one of width {}", layer.memory_width),
            "none",
        ));
    }
    check_tokens(name, source.layout(), operands.input.layout().dims()[1], layer.memory_width)
}

/// Checks all but the source of keys and values.
fn check_queries(
    layer: &Layer,
    operands: &Operands<Tensor>,
    cache: Option<&KvCache>,
) -> Result<()> {
    let input = operands.input.layout();
    let batch = input.dims()[1];
    check_tokens("input", input, batch, layer.width)?;
    check_floats("output", operands.output.layout(), input.shape())?;
    use Input::{K, KGlobal, Q, QGlobal, V, VGlobal};
    let mut roles = operands.extras.iter().map(|&(input, _)| input);
    if let Some(own) = roles.find(|input| [Q, K, V, QGlobal, KGlobal, VGlobal].contains(input)) {
        return Err(Error::presence(own, "none, since the layer projects its own", "one"));
    }
    cache.map_or(Ok(()), |cache| check_cache(layer, cache, batch))
}

fn check_tokens(name: &str, tokens: &Layout, batch: usize, width: usize) -> Result<()> {
    check_floats(name, tokens, &[batch, tokens.dims()[2], width])
}

fn check_cache(layer: &Layer, cache: &KvCache, batch: usize) -> Result<()> {
    if layer.global_form == GlobalForm::Separate {
        let expected = "none, since separate global projections need keys and values of their own";
        return Err(Error::presence("the cache", expected, "one"));
    }
    let [keys, values] = layer.cache_shape(batch.max(1), cache.capacity()).layouts()?;
    check_floats("the cache's keys", cache.keys().layout(), keys.shape())?;
    check_floats("the cache's values", cache.values().layout(), values.shape())
}
