//! A block's attention, with an adapter on each projection.

use anyhow::{Context, Result};
use wgpu_attention::Projection::{Key, Output, Query, Value};
use wgpu_attention::{
    GradientOf, LayerBackwardPlan, LayerCall, LayerGradients, LayerPlan, LayerWeights,
    LinearWeights, Recording, SavedLayer, Tensor,
};

use crate::adapters::{Adapters, SCALE};
use crate::model::Loader;
use crate::stage::Writes::{self, Adding, First};
use crate::stage::{Branch, Stage, Variable};

pub(crate) const MODULES: [&str; 4] = ["q_proj", "k_proj", "v_proj", "o_proj"];

/// `y = W x + SCALE · B A x`, of which only `A` and `B` are trained.
struct Adapted {
    frozen: Stage,
    down: Stage,
    up: Stage,
}

impl Adapted {
    fn new(
        loader: &Loader<'_>,
        adapters: &mut Adapters,
        (module, weights): (&str, &LinearWeights),
        [input, output]: [&Variable; 2],
    ) -> Result<Self> {
        let (engine, narrow) = (loader.engine, loader.variable(adapters.rank)?);
        let [down, up] =
            adapters.add(module, [output, input].map(|own| own.value.layout().shape()[1]))?;
        Ok(Self {
            frozen: Stage::frozen(engine, weights, [input, output])?,
            down: Stage::trained(engine, &down, 1.0, [input, &narrow])?,
            up: Stage::trained(engine, &up, SCALE, [&narrow, output])?,
        })
    }

    fn forward(&self, rows: usize, writes: Writes) -> Result<Recording> {
        let adapter = self.down.forward(rows, First)?.then(self.up.forward(rows, Adding)?);
        Ok(self.frozen.forward(rows, writes)?.then(adapter))
    }

    fn backward(&self, rows: usize, writes: Writes) -> Result<Recording> {
        let adapter = self.up.backward(rows, First)?.then(self.down.backward(rows, Adding)?);
        Ok(self.frozen.backward(rows, writes)?.then(adapter))
    }
}

/// Queries, keys, values and the attended values.
struct Heads([Variable; 4]);

impl Heads {
    /// The layer's call on the sequences of a step, and its gradients.
    fn call(
        &self,
        starts: &[usize],
    ) -> Result<(LayerCall<'static, Tensor>, LayerGradients<Tensor>)> {
        let [q, k, v, attended] =
            self.0.each_ref().map(|own| own.first_rows(starts[starts.len() - 1]));
        let [q, k, v, attended] = [q?, k?, v?, attended?];
        let call = LayerCall::projected(&q.value, &k.value, &v.value, &attended.value);
        let gradients = LayerGradients::new(&attended.gradient)
            .with(GradientOf::Projected(Query), &q.gradient)
            .with(GradientOf::Projected(Key), &k.gradient)
            .with(GradientOf::Projected(Value), &v.gradient);
        Ok((call.sequences(starts.to_vec(), starts.to_vec()), gradients))
    }
}

pub(crate) struct SelfAttention {
    pub(crate) branch: Branch,
    /// In the order of [`MODULES`].
    projections: [Adapted; 4],
    heads: Heads,
    forward: LayerPlan,
    backward: LayerBackwardPlan,
}

impl SelfAttention {
    pub(crate) fn load(
        loader: &Loader<'_>,
        adapters: &mut Adapters,
        block: &str,
        hidden: &Variable,
    ) -> Result<Self> {
        let Loader { engine, config, checkpoint, rows } = *loader;
        let (layer, parent) = (&config.attention, format!("{block}.self_attn"));
        let names = config.attention_names.clone().within(&parent);
        let all = LayerWeights::load(engine, layer, checkpoint, &names, config.attention_biases)?;
        let [query, key, value, output] =
            [Query, Key, Value, Output].map(|own| all.get(own).context("a projection is missing"));
        let weights = [query?, key?, value?, output?];

        let size = |index: usize, axis: usize| {
            loader.variable(weights[index].weight().layout().shape()[axis])
        };
        let (heads, normed) = (
            Heads([size(0, 0)?, size(1, 0)?, size(2, 0)?, size(3, 1)?]),
            loader.variable(config.width)?,
        );
        let branch = loader.branch(&format!("{block}.input_layernorm"), [hidden, &normed])?;
        let [query, key, value, output] = std::array::from_fn(|index| {
            let ends =
                if index < 3 { [&normed, &heads.0[index]] } else { [&heads.0[3], &branch.output] };
            Adapted::new(
                loader,
                adapters,
                (&format!("{parent}.{}", MODULES[index]), weights[index]),
                ends,
            )
        });

        let mut own = LayerWeights::without_projections();
        if let Some(size) = config.normed_head_size {
            let load = |name| engine.load(checkpoint, &format!("{parent}.{name}.weight"), &[size]);
            own = own.with_norms(load("q_norm")?, load("k_norm")?);
        }
        let (call, gradients) = heads.call(&[0, rows])?;
        Ok(Self {
            forward: engine.plan_layer(layer, &own, &call)?,
            backward: engine.plan_layer_backward(layer, &own, &call, &gradients)?,
            projections: [query?, key?, value?, output?],
            branch,
            heads,
        })
    }

    pub(crate) fn forward(&self, starts: &[usize]) -> Result<(Recording, SavedLayer)> {
        let (rows, [inputs @ .., output]) = (starts[starts.len() - 1], &self.projections);
        let mut recording = self.branch.forward(rows)?;
        for projection in inputs {
            recording = recording.then(projection.forward(rows, First)?);
        }
        let (attending, saved) = self.forward.saving(self.heads.call(starts)?.0)?;
        Ok((recording.then(attending).then(output.forward(rows, Adding)?), saved))
    }

    pub(crate) fn backward(&self, starts: &[usize], saved: &SavedLayer) -> Result<Recording> {
        let (rows, [inputs @ .., output]) = (starts[starts.len() - 1], &self.projections);
        let attending = self.backward.recording(saved, &self.heads.call(starts)?.1)?;
        let mut recording = output.backward(rows, First)?.then(attending);
        for (projection, writes) in inputs.iter().zip([First, Adding, Adding]) {
            recording = recording.then(projection.backward(rows, writes)?);
        }
        Ok(recording.then(self.branch.backward(rows)?))
    }
}
