//! T5's encoder and decoder, and greedy decoding. Only each new token's id leaves the device.

use anyhow::{Result, bail};
use wgpu_attention::wgpu::CommandEncoder;
use wgpu_attention::{Checkpoint, Element, Engine, Layout, Linear, LinearWeights, Tensor};

use crate::config::Config;
use crate::operations::Operations;
use crate::sublayers::{Loader, State, Sublayer};

/// The answer to one prompt, as it is being written.
pub(crate) struct Translation {
    engine: Engine,
    operations: Operations,
    embeddings: Tensor,
    decoder: Stack,
    to_logits: Linear,
    logits: Tensor,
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
        let operations = Operations::new(engine, config.layer_norm_epsilon);
        let shape = [config.vocab_size, config.d_model];
        let embeddings = loader.floats("shared.weight", &shape)?;
        let mut encoder = Stack::encoder(&loader, prompt.len())?;
        let mut decoder = Stack::decoder(&loader, prompt.len(), max_tokens)?;

        // With tied embeddings T5 also scales the logits, which cannot change the greatest.
        let head = match checkpoint.contains("lm_head.weight") {
            true => LinearWeights::load(engine, checkpoint, "lm_head", shape)?,
            false => LinearWeights::new(&embeddings),
        };
        let logits = engine.allocate(Layout::new(Element::F32, [1, config.vocab_size]))?;
        let to_logits = Linear::new(engine, &head, &decoder.state.normed, &logits)?;

        let mut commands = engine.device().create_command_encoder(&Default::default());
        let prompt = upload_ids(engine, config, prompt)?;
        operations.embed(&mut commands, &prompt, &embeddings, &encoder.state.hidden);
        encoder.encode(&mut commands, &operations)?;
        for sublayer in &mut decoder.sublayers {
            sublayer.remember(&mut commands, &encoder.state.normed)?;
        }
        engine.queue().submit([commands.finish()]);

        let token = upload_ids(engine, config, &[config.decoder_start_token_id])?;
        Ok(Self {
            engine: engine.clone(),
            operations,
            embeddings,
            decoder,
            to_logits,
            logits,
            token,
        })
    }

    pub(crate) fn next_token(&mut self) -> Result<u32> {
        let Self { engine, operations, embeddings, decoder, to_logits, logits, token } = self;
        let mut commands = engine.device().create_command_encoder(&Default::default());
        operations.embed(&mut commands, token, embeddings, &decoder.state.hidden);
        decoder.encode(&mut commands, operations)?;
        to_logits.recording(&decoder.state.normed, logits)?.encode(&mut commands)?;
        operations.argmax(&mut commands, logits, token);
        engine.queue().submit([commands.finish()]);
        Ok(pollster::block_on(engine.download(token))?[0] as u32)
    }
}

/// Blocks and a last norm, from `state.hidden` to `state.normed`.
struct Stack {
    state: State,
    sublayers: Vec<Sublayer>,
    last_norm: Tensor,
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
        Ok(Self { state, sublayers, last_norm: loader.norm("encoder.final_layer_norm")? })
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
        Ok(Self { state, sublayers, last_norm: loader.norm("decoder.final_layer_norm")? })
    }

    fn encode(&mut self, encoder: &mut CommandEncoder, operations: &Operations) -> Result<()> {
        for sublayer in &mut self.sublayers {
            sublayer.encode(encoder, operations, &self.state)?;
        }
        operations.norm(encoder, &self.state.hidden, &self.last_norm, &self.state.normed);
        Ok(())
    }
}

fn upload_ids(engine: &Engine, config: &Config, ids: &[u32]) -> Result<Tensor> {
    if let Some(id) = ids.iter().find(|&&id| id as usize >= config.vocab_size) {
        bail!("the token {id} is outside the model's vocabulary of {}", config.vocab_size);
    }
    let tensor = engine.allocate(Layout::new(Element::U32, [ids.len()]))?;
    engine.queue().write_buffer(tensor.buffer(), 0, bytemuck::cast_slice(ids));
    Ok(tensor)
}
