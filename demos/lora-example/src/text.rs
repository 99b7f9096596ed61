//! From a text to batches of packed sequences.

use anyhow::{Context, Error, Result, ensure};
use example_support::check_ids;
use example_support::llama::Config;
use tokenizers::Tokenizer;

/// The token ids of each line that is not blank, with the token that ends a text.
pub struct Text {
    sequences: Vec<Vec<u32>>,
    most_tokens: usize,
}

/// Sequences end to end.
#[derive(Default)]
pub struct Packed {
    /// What the model reads.
    pub tokens: Vec<u32>,
    /// The token that follows each of those in its own sequence.
    pub labels: Vec<u32>,
    /// Where each sequence starts, and where the last ends.
    pub starts: Vec<usize>,
}

impl Text {
    /// For batches of up to `most_tokens`. A longer line is refused, and never cut.
    pub fn new(
        bytes: &[u8],
        tokenizer: &Tokenizer,
        config: &Config,
        most_tokens: usize,
    ) -> Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        ensure!(!is_malformed && !text.contains('\0'), "it is not text in UTF-8");
        let end = *config.end_tokens.first().context("the model has no eos_token_id")?;
        let mut sequences = Vec::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let ids =
                [tokenizer.encode(line, true).map_err(Error::msg)?.get_ids(), &[end]].concat();
            let (count, context) = (ids.len() - 1, config.context);
            check_ids(&ids, config.vocabulary)?;
            ensure!(count > 0, "line {number} has no tokens");
            ensure!(
                count <= context,
                "line {number} has {count} tokens, and the model takes {context}"
            );
            ensure!(
                count <= most_tokens,
                "line {number} has {count} tokens, and --tokens is {most_tokens}"
            );
            sequences.push(ids);
        }
        ensure!(!sequences.is_empty(), "it has no line of text");
        Ok(Self { sequences, most_tokens })
    }

    /// Goes round the text without end. Each batch has as many whole lines as fit, and none twice.
    pub fn batches(&self) -> impl Iterator<Item = Packed> {
        let mut sequences = self.sequences.iter().cycle().peekable();
        std::iter::repeat_with(move || {
            let mut batch = Packed { starts: vec![0], ..Packed::default() };
            for _ in &self.sequences {
                let room = self.most_tokens - batch.tokens.len();
                let Some(ids) = sequences.next_if(|ids| ids.len() - 1 <= room) else { break };
                batch.tokens.extend(&ids[..ids.len() - 1]);
                batch.labels.extend(&ids[1..]);
                batch.starts.push(batch.tokens.len());
            }
            batch
        })
    }
}
