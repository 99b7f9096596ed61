//! The whole forward pass, as one recording. Only token ids go to and from the device.

use anyhow::{Context, Result};
use example_support::llama::Config;
use example_support::{Embedding, first_rows};
use wgpu_attention::{Checkpoint, Element, Engine, PagedCache, Paging, Sequence};

use crate::block::{Block, BlockWeights, State};
use crate::head::Head;
use crate::ids::Ids;

pub(crate) const PAGE_SIZE: usize = 16;

/// What the model's tensors must have room for.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    /// The tokens of one step, over all its sequences.
    pub(crate) rows: usize,
    pub(crate) sequences: usize,
    /// The tokens of one sequence.
    pub(crate) longest: usize,
    pub(crate) pages: usize,
}

/// One sequence's share of a step.
pub(crate) struct Feed<'a> {
    pub(crate) sequence: Sequence,
    pub(crate) tokens: &'a [u32],
    /// False where more of the prompt is to come.
    pub(crate) wants_next: bool,
}

pub(crate) struct Model {
    pub(crate) cache: PagedCache,
    engine: Engine,
    /// What a step reads, and then overwrites with its choices.
    tokens: Ids,
    embedding: Embedding,
    state: State,
    blocks: Vec<Block>,
    head: Head,
}

impl Model {
    pub(crate) fn load(
        engine: &Engine,
        config: &Config,
        checkpoint: &Checkpoint<'_>,
        room: Room,
        cache_element: Element,
    ) -> Result<Self> {
        // The weights bear the configuration's sizes out, before those decide any allocation.
        let shape = [config.vocabulary, config.width];
        let table = engine.load(checkpoint, "model.embed_tokens.weight", &shape)?;
        let load = |index| BlockWeights::load(engine, config, checkpoint, index);
        let weights: Vec<_> = (0..config.layers).map(load).collect::<Result<_>>()?;

        let shape = config.attention.cache_shape(room.sequences, room.longest);
        let paging = Paging::new(room.pages, PAGE_SIZE).layers(config.layers);
        let mut cache = PagedCache::new(engine, shape.element(cache_element), paging)
            .with_context(|| {
                let tokens = room.pages * PAGE_SIZE;
                format!("could not make a cache for {tokens} tokens (see --tokens and --cache)")
            })?;
        let state = State::new(engine, config, room.rows)?;
        let plan = |weights| Block::new(engine, config, checkpoint, weights, &state, &mut cache);
        let blocks = weights.iter().map(plan).collect::<Result<_>>()?;

        let tokens = Ids::new(engine, room.rows)?;
        let residual = &state.residual;
        let embedding = Embedding::new(engine, tokens.tensor(), &table, residual)?;
        let choices = first_rows(tokens.tensor(), room.sequences)?;
        let head = Head::load(engine, config, checkpoint, &table, residual, &choices)?;
        Ok(Self { cache, engine: engine.clone(), tokens, embedding, state, blocks, head })
    }

    /// Runs a packed batch, and returns the next token of each feed that wants one.
    pub(crate) fn step(&mut self, feeds: &[Feed<'_>], is_decoding: bool) -> Result<Vec<u32>> {
        let (mut tokens, mut last_rows) = (Vec::new(), Vec::new());
        for feed in feeds {
            tokens.extend(feed.tokens);
            last_rows.extend(feed.wants_next.then(|| tokens.len() as u32 - 1));
        }
        self.tokens.write(&tokens);
        let counts: Vec<_> = feeds.iter().map(|feed| (feed.sequence, feed.tokens.len())).collect();
        self.cache.begin(&counts)?;

        let rows = tokens.len();
        let mut recording = self.embedding.recording(rows)?;
        for block in &self.blocks {
            recording = recording.then(block.recording(&self.state, rows, &mut self.cache)?);
        }
        if !last_rows.is_empty() {
            recording = recording.then(self.head.recording(rows, &last_rows)?);
        }

        if is_decoding {
            let mut encoder = self.engine.device().create_command_encoder(&Default::default());
            recording.encode(&mut encoder)?;
            self.engine.queue().submit([encoder.finish()]);
        } else {
            // This takes slices, since a prompt could outlast a GPU's watchdog.
            self.engine.submit_blocking(&recording)?;
        }
        self.tokens.read(last_rows.len())
    }
}
