//! Translates with t5-small. Attention and the linear maps are wgpu-attention's, and four small
//! shaders do the rest.

mod config;
mod model;
mod sublayers;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use example_support::{Files, Repository, exit_code, note};
use wgpu_attention::{Checkpoint, Engine};

use crate::config::Config;
use crate::model::Translation;

const T5_SMALL: Repository = Repository {
    owner: "google-t5",
    model: "t5-small",
    files: &["config.json", "tokenizer.json", "model.safetensors"],
};

/// The example's own shaders bind whole tensors, which then fit WebGPU's default limits.
const MOST_PROMPT_TOKENS: usize = 4096;

/// Prints T5's greedy answer to a prompt.
#[derive(Parser)]
struct Arguments {
    /// Such as "translate English to German: The house is wonderful."
    prompt: String,
    /// A folder with config.json, tokenizer.json and model.safetensors, in place of downloading
    /// google-t5/t5-small
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// Ends the answer after so many tokens
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    max_tokens: u16,
    /// Also prints the answer's token ids, on the line before it
    #[arg(long)]
    ids: bool,
}

fn main() -> ExitCode {
    exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let files = Files::new(arguments.model.clone(), T5_SMALL)?;
    let config: Config = files.json("config.json")?;
    let tokenizer = files.tokenizer()?;
    let weights = files.safetensors("model.safetensors")?;
    let prompt = tokenizer.encode(arguments.prompt.as_str(), true).map_err(Error::msg)?;
    ensure!(
        (1..=MOST_PROMPT_TOKENS).contains(&prompt.len()),
        "the prompt has {} tokens, and may have 1 to {MOST_PROMPT_TOKENS}",
        prompt.len()
    );

    let engine = Engine::open_blocking()?;
    let (checkpoint, max_tokens) = (Checkpoint::new(&weights)?, arguments.max_tokens.into());
    let mut translation =
        Translation::start(&engine, &config, &checkpoint, prompt.get_ids(), max_tokens)?;
    // Drivers may compile during the first step, so the rate is that of the later ones.
    let mut ids = vec![translation.next_token()?];
    let start = Instant::now();
    while ids.len() < max_tokens && ids.last() != Some(&config.eos_token_id) {
        ids.push(translation.next_token()?);
    }
    if ids.len() > 1 {
        let rate = (ids.len() - 1) as f64 / start.elapsed().as_secs_f64();
        let adapter = engine.device().adapter_info().name;
        note(format_args!("{} tokens, {rate:.1} tokens a second on {adapter}", ids.len()));
    }
    if ids.last() != Some(&config.eos_token_id) {
        note("The answer is cut off. --max-tokens allows a longer one.");
    }

    let mut stdout = std::io::stdout();
    if arguments.ids {
        writeln!(stdout, "{ids:?}")?;
    }
    Ok(writeln!(stdout, "{}", tidy(tokenizer.decode(&ids, true).map_err(Error::msg)?))?)
}

/// T5 often writes a space as a token of its own before punctuation.
fn tidy(text: String) -> String {
    [".", ",", "?", "!"].iter().fold(text, |text, mark| text.replace(&format!(" {mark}"), mark))
}
