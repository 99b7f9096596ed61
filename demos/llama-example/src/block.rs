//! One of the model's blocks: attention and a gated feed-forward network, each after a norm.

use anyhow::Result;
use example_support::llama::Config;
use example_support::{Operation, Residual, Shader, first_rows};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{
    Checkpoint, Element, Engine, LayerCall, LayerPlan, LayerWeights, Layout, Linear, LinearWeights,
    PagedCache, Recording, Tensor,
};

/// The activations, which all blocks share. A step uses their first rows.
pub(crate) struct State {
    pub(crate) residual: Residual,
    gates: Tensor,
    widened: Tensor,
    swiglu: Operation,
}

impl State {
    pub(crate) fn new(engine: &Engine, config: &Config, rows: usize) -> Result<Self> {
        let width = config.feed_forward_width;
        let allocate = || engine.allocate(Layout::new(Element::F32, [rows, width]));
        let (gates, widened) = (allocate()?, allocate()?);
        let swiglu = Shader::new(engine, include_wgsl!("../shaders/swiglu.wgsl"), width, &[]);
        Ok(Self {
            residual: Residual::new(engine, rows, config.width, config.epsilon)?,
            swiglu: swiglu.bind(&[&gates, &widened])?,
            gates,
            widened,
        })
    }
}

pub(crate) struct BlockWeights {
    index: usize,
    attention: LayerWeights,
    gate: LinearWeights,
    up: LinearWeights,
    down: LinearWeights,
}

impl BlockWeights {
    pub(crate) fn load(
        engine: &Engine,
        config: &Config,
        checkpoint: &Checkpoint<'_>,
        index: usize,
    ) -> Result<Self> {
        let names = config.attention_names.clone().within(&module(index, "self_attn"));
        let (biases, has_bias) = (config.attention_biases, config.feed_forward_has_biases);
        let linear = |name, shape| {
            LinearWeights::load(engine, checkpoint, &module(index, name), shape, has_bias)
        };
        let (narrow, wide) = (config.width, config.feed_forward_width);
        Ok(Self {
            index,
            attention: LayerWeights::load(engine, &config.attention, checkpoint, &names, biases)?,
            gate: linear("mlp.gate_proj", [wide, narrow])?,
            up: linear("mlp.up_proj", [wide, narrow])?,
            down: linear("mlp.down_proj", [narrow, wide])?,
        })
    }
}

pub(crate) struct Block {
    index: usize,
    attention_norm: Operation,
    attention: LayerPlan,
    feed_forward_norm: Operation,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Block {
    pub(crate) fn new(
        engine: &Engine,
        config: &Config,
        checkpoint: &Checkpoint<'_>,
        weights: &BlockWeights,
        state: &State,
        cache: &mut PagedCache,
    ) -> Result<Self> {
        let (State { residual, gates, widened, .. }, index) = (state, weights.index);
        let norm = |name| residual.norm(checkpoint, &module(index, name));
        let call = LayerCall::new(&residual.normed, &residual.change).paged(cache, index);
        Ok(Self {
            index,
            attention_norm: norm("input_layernorm")?,
            attention: engine.plan_layer(&config.attention, &weights.attention, &call)?,
            feed_forward_norm: norm("post_attention_layernorm")?,
            gate: Linear::new(engine, &weights.gate, &residual.normed, gates)?,
            up: Linear::new(engine, &weights.up, &residual.normed, widened)?,
            down: Linear::new(engine, &weights.down, widened, &residual.change)?,
        })
    }

    /// The work for the batch that the cache has begun, which has `rows` tokens.
    pub(crate) fn recording(
        &self,
        state: &State,
        rows: usize,
        cache: &mut PagedCache,
    ) -> Result<Recording> {
        let used = |tensor| first_rows(tensor, rows);
        let (normed, change) = (used(&state.residual.normed)?, used(&state.residual.change)?);
        let (gates, widened) = (used(&state.gates)?, used(&state.widened)?);
        let call = LayerCall::new(&normed, &change).paged(cache, self.index);
        let attention = self.attention_norm.recording(rows)?.then(self.attention.recording(call)?);
        Ok(attention
            .then(self.feed_forward_norm.recording(rows)?)
            .then(self.gate.recording(&normed, &gates)?)
            .then(self.up.recording(&normed, &widened)?)
            .then(state.swiglu.recording(rows)?)
            .then(self.down.recording(&widened, &change)?))
    }
}

fn module(block: usize, name: &str) -> String {
    format!("model.layers.{block}.{name}")
}
