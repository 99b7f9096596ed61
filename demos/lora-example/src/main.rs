//! The command: it trains adapters on a text, shows the loss, and saves them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use example_support::llama::{Config, read_shards};
use example_support::{Files, exit_code, note};
use lora_example::{ADAPTER_FILES, LIGHTHOUSE, Model, SMOLLM2, Text};
use wgpu_attention::{Checkpoint, Engine};

/// Trains LoRA adapters for a model's attention, and saves them in the form that PEFT loads.
#[derive(Parser)]
struct Arguments {
    /// The folder for the adapters. It must not hold any yet
    output: PathBuf,
    /// A file with one sequence on each line, in place of a few lines about a lighthouse
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,
    /// A folder with a Llama, Qwen2 or Qwen3 model as transformers saves it, in place of
    /// downloading HuggingFaceTB/SmolLM2-135M
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// The number of batches to learn from
    #[arg(long, value_name = "N", default_value_t = 20)]
    steps: usize,
    /// The most tokens of a batch
    #[arg(long, value_name = "N", default_value_t = 160, value_parser = value_parser!(u16).range(1..=4096))]
    tokens: u16,
    /// The inner size of each adapter
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..=256))]
    rank: u16,
    /// Adam's learning rate
    #[arg(long, value_name = "RATE", default_value_t = 1e-3)]
    learning_rate: f32,
}

fn main() -> ExitCode {
    exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { output, steps, learning_rate, .. } = arguments;
    ensure!(learning_rate.is_normal() && *learning_rate > 0.0, "--learning-rate must be positive");
    // The weights come last, so that nobody waits for them only to be refused.
    let files = Files::new(arguments.model.clone(), SMOLLM2)?;
    let (config, tokenizer) = (Config::read(&files)?, files.tokenizer()?);
    let encode = |bytes: &[u8]| Text::new(bytes, &tokenizer, &config, arguments.tokens.into());
    let text = match &arguments.text {
        Some(path) => fs::read(path)
            .map_err(Into::into)
            .and_then(|bytes| encode(&bytes))
            .with_context(|| format!("could not use {}", path.display())),
        None => encode(LIGHTHOUSE),
    }?;
    prepare(output).with_context(|| format!("could not use {}", output.display()))?;
    let engine = Engine::open_blocking()?;
    note(format_args!("Loading the model on {}", engine.device().adapter_info().name));
    let mut model = {
        let shards = read_shards(&files)?;
        Model::load(
            &engine,
            &config,
            &Checkpoint::from_shards(&shards)?,
            arguments.tokens.into(),
            arguments.rank.into(),
        )?
    };

    for (step, batch) in (1..=*steps).zip(text.batches()) {
        let (start, loss) = (Instant::now(), model.differentiate(&batch)?);
        ensure!(loss.is_finite(), "the loss is {loss} at step {step}: try a lower --learning-rate");
        model.adapters.update(*learning_rate)?;
        let (tokens, sequences, time) =
            (batch.tokens.len(), batch.starts.len() - 1, start.elapsed());
        note(format_args!(
            "Step {step} of {steps}: loss {loss:.4} on {tokens} tokens in {sequences} sequences, {time:.1?}"
        ));
    }
    let base = match &arguments.model {
        Some(folder) => std::path::absolute(folder)?.display().to_string(),
        None => format!("{}/{}", SMOLLM2.owner, SMOLLM2.model),
    };
    model
        .adapters
        .save(output, &base)
        .with_context(|| format!("could not write to {}", output.display()))?;
    note(format_args!("The adapters are in {}", output.display()));
    Ok(())
}

/// Finds what would keep the adapters from being saved, before the training and not after it.
fn prepare(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for name in ADAPTER_FILES {
        let path = folder.join(name);
        fs::File::create_new(&path).with_context(|| format!("{name} cannot be created"))?;
        fs::remove_file(path)?;
    }
    Ok(())
}
