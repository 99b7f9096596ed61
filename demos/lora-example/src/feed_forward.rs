//! A block's gated feed-forward network, which is frozen but passes gradients on.

use anyhow::Result;
use example_support::{Operation, Shader};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{LinearWeights, Recording};

use crate::model::Loader;
use crate::stage::Writes::{Adding, First};
use crate::stage::{Branch, Stage, Variable};

/// What all blocks share. No gradient of a frozen map needs its input, so these values need not last.
pub(crate) struct Workspace {
    normed: Variable,
    gated: Variable,
    gates: Variable,
    /// For each pass.
    swiglu: [Shader; 2],
}

impl Workspace {
    pub(crate) fn new(loader: &Loader<'_>) -> Result<Self> {
        let (source, wide) =
            (|| include_wgsl!("../shaders/swiglu.wgsl"), loader.config.feed_forward_width);
        Ok(Self {
            normed: loader.variable(loader.config.width)?,
            gated: loader.variable(wide)?,
            gates: loader.variable(wide)?,
            swiglu: [0.0, 1.0]
                .map(|pass| Shader::new(loader.engine, source(), wide, &[("is_backward", pass)])),
        })
    }
}

pub(crate) struct FeedForward {
    pub(crate) branch: Branch,
    gate: Stage,
    up: Stage,
    swiglu: [Operation; 2],
    down: Stage,
}

impl FeedForward {
    pub(crate) fn load(
        loader: &Loader<'_>,
        shared: &Workspace,
        block: &str,
        hidden: &Variable,
    ) -> Result<Self> {
        let (Loader { engine, config, checkpoint, .. }, Workspace { normed, gated, .. }) =
            (*loader, shared);
        let branch =
            loader.branch(&format!("{block}.post_attention_layernorm"), [hidden, normed])?;
        let (gates, values) = (shared.gates.next(engine)?, gated.next(engine)?);
        let stage = |name, ends @ [input, output]: [&Variable; 2]| {
            let (module, shape) = (
                format!("{block}.mlp.{name}"),
                [output, input].map(|own| own.value.layout().shape()[1]),
            );
            let weights = LinearWeights::load(
                engine,
                checkpoint,
                &module,
                shape,
                config.feed_forward_has_biases,
            )?;
            Stage::frozen(engine, &weights, ends)
        };
        let bind = |pass: usize, output| {
            shared.swiglu[pass].bind(&[&gates.value, &values.value, output, &gates.gradient])
        };
        Ok(Self {
            gate: stage("gate_proj", [normed, &gates])?,
            up: stage("up_proj", [normed, &values])?,
            swiglu: [bind(0, &gated.value)?, bind(1, &gated.gradient)?],
            down: stage("down_proj", [gated, &branch.output])?,
            branch,
        })
    }

    pub(crate) fn forward(&self, rows: usize) -> Result<Recording> {
        let widening = self.gate.forward(rows, First)?.then(self.up.forward(rows, First)?);
        let narrowing = self.swiglu[0].recording(rows)?.then(self.down.forward(rows, Adding)?);
        Ok(self.branch.forward(rows)?.then(widening).then(narrowing))
    }

    pub(crate) fn backward(&self, rows: usize) -> Result<Recording> {
        let narrowing = self.down.backward(rows, First)?.then(self.swiglu[1].recording(rows)?);
        let widening = self.gate.backward(rows, First)?.then(self.up.backward(rows, Adding)?);
        Ok(narrowing.then(widening).then(self.branch.backward(rows)?))
    }
}
