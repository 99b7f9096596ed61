//! T5's encoder and decoder, and greedy decoding. Only each new token's id leaves the device.

use anyhow::Result;
use example_support::{Embedding, Operation, argmax, check_ids};
use wgpu_attention::ndarray::aview1;
use wgpu_attention::{
    Checkpoint, Element, Engine, Layout, Linear, LinearWeights, Recording, Tensor,
};

use crate::config::Config;
use crate::sublayers::{Loader, State, Sublayer};

/// The answer to one prompt, as it is being written.
pub(crate) struct Translation {
    engine: Engine,
    embedding: Embedding,
    decoder: Stack,
    to_logits: Linear,
    logits: Tensor,
    argmax: Operation,
    /// What the next step reads, and then overwrites with its choice.
    token: Tensor,
}

impl Translation {
    /// Loads the model and runs its encoder. The decoder has room for `max_tokens` steps.
    pub(crate) fn start(
        engine: &Engine,
        config: &Config,
        checkpoint: &Checkpoint<'_>,
        prompt: &[u32],
        max_tokens: usize,
    ) -> Result<Self> {
        let loader = Loader { engine, config, checkpoint };
        let shape = [config.vocab_size, config.d_model];
        let table = engine.load(checkpoint, "shared.weight", &shape)?;
        let mut encoder = Stack::encoder(&loader, prompt.len())?;
        let mut decoder = Stack::decoder(&loader, prompt.len(), max_tokens)?;

        // With tied embeddings T5 also scales the logits, which cannot change the greatest.
        let head = match checkpoint.contains("lm_head.weight") {
            true => LinearWeights::load(engine, checkpoint, "lm_head", shape, false)?,
            false => LinearWeights::new(&table),
        };
        let logits = engine.allocate(Layout::new(Element::F32, [1, config.vocab_size]))?;
        let to_logits = Linear::new(engine, &head, &decoder.state.residual.normed, &logits)?;

        let prompt = upload_ids(engine, config, prompt)?;
        let embedding = Embedding::new(engine, &prompt, &table, &encoder.state.residual)?;
        let mut recording = encoder.recording(&embedding)?;
        for sublayer in &mut decoder.sublayers {
            if let Some(remembering) = sublayer.remember(&encoder.state.residual.normed)? {
                recording = recording.then(remembering);
            }
        }
        engine.submit_blocking(&recording)?;

        let token = upload_ids(engine, config, &[config.decoder_start_token_id])?;
        Ok(Self {
            engine: engine.clone(),
            embedding: Embedding::new(engine, &token, &table, &decoder.state.residual)?,
            decoder,
            to_logits,
            argmax: argmax(engine, &logits, &token)?,
            logits,
            token,
        })
    }

    pub(crate) fn next_token(&mut self) -> Result<u32> {
        let Self { engine, embedding, decoder, to_logits, logits, argmax, token } = self;
        let mut commands = engine.device().create_command_encoder(&Default::default());
        decoder
            .recording(embedding)?
            .then(to_logits.recording(&decoder.state.residual.normed, logits)?)
            .then(argmax.recording(1)?)
            .encode(&mut commands)?;
        engine.queue().submit([commands.finish()]);
        Ok(engine.download_integers_blocking(token)?[0].try_into()?)
    }
}

/// Blocks and a last norm, which leaves the result in `state.residual.normed`.
struct Stack {
    state: State,
    sublayers: Vec<Sublayer>,
    last_norm: Operation,
}

impl Stack {
    fn encoder(loader: &Loader<'_>, prompt_tokens: usize) -> Result<Self> {
        let state = State::new(loader.engine, loader.config, prompt_tokens)?;
        let (t5_table, mut sublayers) = (loader.t5_table("encoder")?, Vec::new());
        for block in 0..loader.config.num_layers {
            let module = |index| format!("encoder.block.{block}.layer.{index}");
            sublayers.push(loader.self_attention(&module(0), &state, &t5_table, None)?);
            sublayers.push(loader.feed_forward(&module(1), &state)?);
        }
        let last_norm = state.residual.norm(loader.checkpoint, "encoder.final_layer_norm")?;
        Ok(Self { state, sublayers, last_norm })
    }

    fn decoder(loader: &Loader<'_>, prompt_tokens: usize, capacity: usize) -> Result<Self> {
        let state = State::new(loader.engine, loader.config, 1)?;
        let (t5_table, mut sublayers) = (loader.t5_table("decoder")?, Vec::new());
        for block in 0..loader.config.num_decoder_layers.unwrap_or(loader.config.num_layers) {
            let module = |index| format!("decoder.block.{block}.layer.{index}");
            sublayers.push(loader.self_attention(&module(0), &state, &t5_table, Some(capacity))?);
            sublayers.push(loader.cross_attention(&module(1), &state, prompt_tokens)?);
            sublayers.push(loader.feed_forward(&module(2), &state)?);
        }
        let last_norm = state.residual.norm(loader.checkpoint, "decoder.final_layer_norm")?;
        Ok(Self { state, sublayers, last_norm })
    }

    fn recording(&mut self, embedding: &Embedding) -> Result<Recording> {
        let mut recording = embedding.recording(self.state.tokens)?;
        for sublayer in &mut self.sublayers {
            recording = recording.then(sublayer.recording(&self.state)?);
        }
        Ok(recording.then(self.last_norm.recording(self.state.tokens)?))
    }
}

fn upload_ids(engine: &Engine, config: &Config, ids: &[u32]) -> Result<Tensor> {
    check_ids(ids, config.vocab_size)?;
    Ok(engine.upload(aview1(ids))?)
}
