//! The parts of T5's blocks. Each normalises the hidden state, and adds its result to it.

use anyhow::Result;
use example_support::{Operation, Residual, Shader};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{
    Biases, Checkpoint, Element, Engine, Input, KvCache, Layer, LayerCall, LayerPlan, LayerWeights,
    Layout, Linear, LinearWeights, Position, Recording, Tensor, WeightNames,
};

use crate::config::Config;

/// The activations of the encoder or of the decoder, with a row for each token.
pub(crate) struct State {
    pub(crate) tokens: usize,
    pub(crate) residual: Residual,
    widened: Tensor,
    relu: Operation,
}

impl State {
    pub(crate) fn new(engine: &Engine, config: &Config, tokens: usize) -> Result<Self> {
        let residual = Residual::new(engine, tokens, config.d_model, config.layer_norm_epsilon)?;
        let widened = engine.allocate(Layout::new(Element::F32, [tokens, config.d_ff]))?;
        let relu = Shader::new(engine, include_wgsl!("../shaders/relu.wgsl"), config.d_ff, &[]);
        Ok(Self { tokens, residual, relu: relu.bind(&[&widened])?, widened })
    }

    fn call<'a>(&self) -> LayerCall<'a, Tensor> {
        LayerCall::new(&self.residual.normed, &self.residual.change)
    }
}

pub(crate) struct Sublayer {
    norm: Operation,
    body: Body,
}

enum Body {
    /// The decoder's has a cache.
    SelfAttention {
        plan: LayerPlan,
        t5_table: Tensor,
        cache: Option<KvCache>,
    },
    CrossAttention {
        plan: LayerPlan,
        memory: KvCache,
    },
    FeedForward {
        widen: Box<Linear>,
        narrow: Box<Linear>,
    },
}

impl Sublayer {
    /// Projects the encoder's output, once for all the steps that read it.
    pub(crate) fn remember(&mut self, encoded: &Tensor) -> Result<Option<Recording>> {
        Ok(match &mut self.body {
            Body::CrossAttention { plan, memory } => Some(plan.append(encoded, memory)?),
            _ => None,
        })
    }

    pub(crate) fn recording(&mut self, state: &State) -> Result<Recording> {
        let body = match &mut self.body {
            Body::SelfAttention { plan, t5_table, cache } => {
                plan.recording(self_attention_call(state, t5_table, cache))?
            }
            Body::CrossAttention { plan, memory } => {
                plan.recording(state.call().reading(memory))?
            }
            Body::FeedForward { widen, narrow } => widen
                .recording(&state.residual.normed, &state.widened)?
                .then(state.relu.recording(state.tokens)?)
                .then(narrow.recording(&state.widened, &state.residual.change)?),
        };
        Ok(self.norm.recording(state.tokens)?.then(body))
    }
}

fn self_attention_call<'a>(
    state: &State,
    t5_table: &Tensor,
    cache: &'a mut Option<KvCache>,
) -> LayerCall<'a, Tensor> {
    let call = state.call().with(Input::T5Table, t5_table);
    match cache {
        Some(cache) => call.appending(cache),
        None => call,
    }
}

/// Puts a checkpoint's modules on the device.
pub(crate) struct Loader<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) config: &'a Config,
    pub(crate) checkpoint: &'a Checkpoint<'a>,
}

impl Loader<'_> {
    /// The first block has the biases by distance that its whole stack uses.
    pub(crate) fn t5_table(&self, stack: &str) -> Result<Tensor> {
        let name = format!("{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight");
        let shape = [self.config.relative_attention_num_buckets, self.config.num_heads];
        Ok(self.engine.load(self.checkpoint, &name, &shape)?)
    }

    /// With a capacity it is the decoder's, which is causal and has a cache.
    pub(crate) fn self_attention(
        &self,
        module: &str,
        state: &State,
        t5_table: &Tensor,
        capacity: Option<usize>,
    ) -> Result<Sublayer> {
        let max_distance = self.config.relative_attention_max_distance;
        let layer = match capacity {
            Some(_) => self.layer().position(Position::t5_one_way(max_distance)).causal(true),
            None => self.layer().position(Position::t5_two_way(max_distance)),
        };
        let mut cache = capacity.map(|capacity| self.cache(capacity)).transpose()?;
        let call = self_attention_call(state, t5_table, &mut cache);
        let plan = self.plan(&layer, &format!("{module}.SelfAttention"), &call)?;
        self.sublayer(
            module,
            state,
            Body::SelfAttention { plan, t5_table: t5_table.clone(), cache },
        )
    }

    pub(crate) fn cross_attention(
        &self,
        module: &str,
        state: &State,
        prompt_tokens: usize,
    ) -> Result<Sublayer> {
        let memory = self.cache(prompt_tokens)?;
        let call = state.call().reading(&memory);
        let plan = self.plan(&self.layer(), &format!("{module}.EncDecAttention"), &call)?;
        self.sublayer(module, state, Body::CrossAttention { plan, memory })
    }

    pub(crate) fn feed_forward(&self, module: &str, state: &State) -> Result<Sublayer> {
        let Config { d_model, d_ff, .. } = *self.config;
        let linear = |name, shape, input, output| {
            let module = format!("{module}.DenseReluDense.{name}");
            let weights = LinearWeights::load(self.engine, self.checkpoint, &module, shape, false)?;
            Linear::new(self.engine, &weights, input, output).map(Box::new)
        };
        let widen = linear("wi", [d_ff, d_model], &state.residual.normed, &state.widened)?;
        let narrow = linear("wo", [d_model, d_ff], &state.widened, &state.residual.change)?;
        self.sublayer(module, state, Body::FeedForward { widen, narrow })
    }

    fn sublayer(&self, module: &str, state: &State, body: Body) -> Result<Sublayer> {
        let norm = state.residual.norm(self.checkpoint, &format!("{module}.layer_norm"))?;
        Ok(Sublayer { norm, body })
    }

    fn layer(&self) -> Layer {
        let Config { d_model, num_heads, d_kv, .. } = *self.config;
        Layer::full(d_model, num_heads).head_size(d_kv).scale(1.0)
    }

    fn cache(&self, capacity: usize) -> Result<KvCache> {
        Ok(KvCache::new(self.engine, self.layer().cache_shape(1, capacity))?)
    }

    fn plan(&self, layer: &Layer, module: &str, call: &LayerCall<'_, Tensor>) -> Result<LayerPlan> {
        // `t5_table` loads the table that lies beside the first block's projections.
        let names = WeightNames::new("q", "k", "v", "o")
            .leaving_out("relative_attention_bias")
            .within(module);
        let weights =
            LayerWeights::load(self.engine, layer, self.checkpoint, &names, Biases::None)?;
        Ok(self.engine.plan_layer(layer, &weights, call)?)
    }
}
