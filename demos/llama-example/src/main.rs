//! Answers prompts with a Llama-style model. Attention, the cache and the linear maps are
//! wgpu-attention's, and five small shaders do the rest.

mod batch;
mod block;
mod chat;
mod head;
mod ids;
mod model;
mod output;
mod request;
mod speed;
mod template;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use example_support::llama::{Config, read_shards};
use example_support::{Files, Repository, exit_code, note};
use wgpu_attention::{Checkpoint, Element, Engine};

use crate::batch::Batch;
use crate::chat::Chat;
use crate::model::Model;
use crate::output::Stream;
use crate::request::Request;
use crate::speed::Speed;

const SMOLLM2: Repository = Repository {
    owner: "HuggingFaceTB",
    model: "SmolLM2-135M-Instruct",
    files: &[
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "model.safetensors",
    ],
};

/// Prints a chat model's greedy answer to each prompt.
#[derive(Parser)]
struct Arguments {
    /// Such as "What is the capital of France?". Several are answered as one batch
    #[arg(required = true, value_name = "PROMPT")]
    prompts: Vec<String>,
    /// A folder with a Llama, Qwen2 or Qwen3 model as transformers saves it, in place of
    /// downloading HuggingFaceTB/SmolLM2-135M-Instruct
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// Ends each answer after so many tokens, or sooner where the model's context ends
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// How keys and values are stored
    #[arg(long, value_name = "TYPE", default_value = "f32")]
    cache: CacheType,
    /// Prints one JSON list, with the "ids" and the "text" of each answer
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum CacheType {
    F32,
    F16,
    I8,
}

impl From<CacheType> for Element {
    fn from(cache: CacheType) -> Self {
        match cache {
            CacheType::F32 => Self::F32,
            CacheType::F16 => Self::F16,
            CacheType::I8 => Self::I8,
        }
    }
}

fn main() -> ExitCode {
    exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    // The weights come last, so that nobody waits for them only to be refused.
    let files = Files::new(arguments.model.clone(), SMOLLM2)?;
    let config = Config::read(&files)?;
    let chat = Chat::read(&files)?;
    let request = |(prompt, number): (&String, usize)| {
        chat.encode(prompt)
            .and_then(|ids| Request::new(&config, ids, arguments.tokens as usize))
            .with_context(|| format!("could not use prompt {number}"))
    };
    let requests = arguments.prompts.iter().zip(1..).map(request).collect::<Result<_>>()?;
    let mut batch = Batch::new(requests);
    let engine = Engine::open_blocking()?;
    let mut model = {
        let shards = read_shards(&files)?;
        let checkpoint = Checkpoint::from_shards(&shards)?;
        Model::load(&engine, &config, &checkpoint, batch.room(), arguments.cache.into())?
    };

    let (mut stream, mut speed) = (Stream::default(), Speed::default());
    while !batch.is_done() {
        speed.add(batch.step(&mut model)?);
        if !arguments.json {
            stream.catch_up(&chat, batch.requests())?;
        }
    }
    if arguments.json {
        output::print_json(&chat, batch.requests())?;
    }
    note(format_args!("{speed} on {}", engine.device().adapter_info().name));
    for (request, number) in batch.requests().iter().zip(1..) {
        if let Some(reason) = request.why_cut_off() {
            note(format_args!("Answer {number} is cut off. {reason}"));
        }
    }
    Ok(())
}
