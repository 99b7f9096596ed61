//! From the last block's output to each sequence's next token.

use anyhow::Result;
use example_support::llama::Config;
use example_support::{Operation, Residual, Shader, argmax, first_rows};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{
    Checkpoint, Element, Engine, Layout, Linear, LinearWeights, Recording, Tensor,
};

use crate::ids::Ids;

pub(crate) struct Head {
    norm: Operation,
    /// Logits are costly, and only each sequence's last row needs them.
    last_rows: Ids,
    gather: Operation,
    gathered: Tensor,
    to_logits: Linear,
    logits: Tensor,
    argmax: Operation,
}

impl Head {
    /// `choices` has an id for each sequence that a step may have.
    pub(crate) fn load(
        engine: &Engine,
        config: &Config,
        checkpoint: &Checkpoint<'_>,
        embeddings: &Tensor,
        residual: &Residual,
        choices: &Tensor,
    ) -> Result<Self> {
        let Config { vocabulary, width, .. } = *config;
        let weights = match config.ties_embeddings {
            true => LinearWeights::new(embeddings),
            false => {
                LinearWeights::load(engine, checkpoint, "lm_head", [vocabulary, width], false)?
            }
        };
        let sequences = choices.layout().shape()[0];
        let allocate = |width| engine.allocate(Layout::new(Element::F32, [sequences, width]));
        let (gathered, logits) = (allocate(width)?, allocate(vocabulary)?);
        let last_rows = Ids::new(engine, sequences)?;
        let gather = Shader::new(engine, include_wgsl!("../shaders/gather.wgsl"), width, &[]);
        Ok(Self {
            norm: residual.norm(checkpoint, "model.norm")?,
            gather: gather.bind(&[last_rows.tensor(), &residual.normed, &gathered])?,
            to_logits: Linear::new(engine, &weights, &gathered, &logits)?,
            argmax: argmax(engine, &logits, choices)?,
            last_rows,
            gathered,
            logits,
        })
    }

    /// Chooses the token that follows each of `last_rows`, which are among a step's `rows`.
    pub(crate) fn recording(&mut self, rows: usize, last_rows: &[u32]) -> Result<Recording> {
        self.last_rows.write(last_rows);
        let count = last_rows.len();
        let used = |tensor| first_rows(tensor, count);
        let gathering = self.norm.recording(rows)?.then(self.gather.recording(count)?);
        Ok(gathering
            .then(self.to_logits.recording(&used(&self.gathered)?, &used(&self.logits)?)?)
            .then(self.argmax.recording(count)?))
    }
}
