//! Both passes of the whole model, as one recording. Only token ids go to the device, and losses come back.

use anyhow::Result;
use example_support::llama::Config;
use example_support::{Embedding, Operation, Residual, Shader, first_rows};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{Checkpoint, Element, Engine, Layout, LinearWeights, Tensor};

use crate::attention::SelfAttention;
use crate::feed_forward::{FeedForward, Workspace};
use crate::stage::Writes::First;
use crate::stage::{Branch, Stage, Variable};
use crate::{Adapters, Packed};

/// What every part of the model is made from.
#[derive(Clone, Copy)]
pub(crate) struct Loader<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) config: &'a Config,
    pub(crate) checkpoint: &'a Checkpoint<'a>,
    /// The most tokens of a step.
    pub(crate) rows: usize,
}

impl Loader<'_> {
    pub(crate) fn variable(&self, width: usize) -> Result<Variable> {
        Variable::new(self.engine, self.rows, width)
    }

    pub(crate) fn branch(&self, norm: &str, ends: [&Variable; 2]) -> Result<Branch> {
        Branch::new(self.engine, &self.norm_weight(norm)?, self.config.epsilon, ends)
    }

    fn norm_weight(&self, module: &str) -> Result<Tensor> {
        Ok(self.engine.load(self.checkpoint, &format!("{module}.weight"), &[self.config.width])?)
    }
}

/// A frozen model with its adapters, planned once for batches of any lengths.
pub struct Model {
    /// What is trained.
    pub adapters: Adapters,
    engine: Engine,
    tokens: Tensor,
    labels: Tensor,
    embedding: Embedding,
    blocks: Vec<(SelfAttention, FeedForward)>,
    /// The last norm, and the map to logits.
    head: [Stage; 2],
    cross_entropy: Operation,
    losses: Tensor,
}

impl Model {
    /// For steps of up to `rows` tokens, and adapters of this `rank`.
    pub fn load(
        engine: &Engine,
        config: &Config,
        checkpoint: &Checkpoint<'_>,
        rows: usize,
        rank: usize,
    ) -> Result<Self> {
        let (loader, Config { vocabulary, width, epsilon, .. }) =
            (&Loader { engine, config, checkpoint, rows }, config);
        let (shape, list) =
            ([*vocabulary, *width], |element| engine.allocate(Layout::new(element, [rows])));
        let table = engine.load(checkpoint, "model.embed_tokens.weight", &shape)?;
        let (tokens, labels, losses) =
            (list(Element::U32)?, list(Element::U32)?, list(Element::F32)?);
        // The logits are the largest tensor, and their gradient takes their place.
        let logits = engine.allocate(Layout::new(Element::F32, [rows, *vocabulary]))?;
        let cross_entropy =
            Shader::new(engine, include_wgsl!("../shaders/cross_entropy.wgsl"), *vocabulary, &[])
                .bind(&[&labels, &logits, &losses])?;
        let logits = Variable { gradient: logits.clone(), value: logits };

        let start = Residual::new(engine, rows, *width, *epsilon)?;
        let embedding = Embedding::new(engine, &tokens, &table, &start)?;
        let mut hidden = Variable { value: start.hidden, gradient: start.change };
        let (mut adapters, mut blocks, shared) =
            (Adapters::new(engine, rank)?, Vec::new(), Workspace::new(loader)?);
        for block in (0..config.layers).map(|index| format!("model.layers.{index}")) {
            let attention = SelfAttention::load(loader, &mut adapters, &block, &hidden)?;
            let feed_forward =
                FeedForward::load(loader, &shared, &block, &attention.branch.output)?;
            hidden = feed_forward.branch.output.clone();
            blocks.push((attention, feed_forward));
        }

        let to_logits = match config.ties_embeddings {
            true => LinearWeights::new(table),
            false => LinearWeights::load(engine, checkpoint, "lm_head", shape, false)?,
        };
        let normed = loader.variable(*width)?;
        let head = [
            Stage::norm(engine, &loader.norm_weight("model.norm")?, *epsilon, [&hidden, &normed])?,
            Stage::frozen(engine, &to_logits, [&normed, &logits])?,
        ];
        Ok(Self {
            adapters,
            engine: engine.clone(),
            tokens,
            labels,
            embedding,
            blocks,
            head,
            cross_entropy,
            losses,
        })
    }

    /// Gives the adapters their gradients, and returns the mean loss of the batch's tokens.
    pub fn differentiate(&mut self, batch: &Packed) -> Result<f32> {
        let (rows, [norm, to_logits]) = (batch.tokens.len(), &self.head);
        let losses = first_rows(&self.losses, rows)?;
        for (tensor, ids) in [(&self.tokens, &batch.tokens), (&self.labels, &batch.labels)] {
            self.engine.queue().write_buffer(tensor.buffer(), 0, bytemuck::cast_slice(ids));
        }
        let (mut recording, mut all_saved) = (self.embedding.recording(rows)?, Vec::new());
        for (attention, feed_forward) in &self.blocks {
            let (attending, saved) = attention.forward(&batch.starts)?;
            recording = recording.then(attending).then(feed_forward.forward(rows)?);
            all_saved.push(saved);
        }
        recording = recording
            .then(norm.forward(rows, First)?)
            .then(to_logits.forward(rows, First)?)
            .then(self.cross_entropy.recording(rows)?)
            .then(to_logits.backward(rows, First)?)
            .then(norm.backward(rows, First)?);
        for ((attention, feed_forward), saved) in self.blocks.iter().zip(&all_saved).rev() {
            recording = recording
                .then(feed_forward.backward(rows)?)
                .then(attention.backward(&batch.starts, saved)?);
        }
        self.engine.submit_blocking(&recording)?;
        Ok(self.engine.download_blocking(&losses)?.sum() / rows as f32)
    }
}
