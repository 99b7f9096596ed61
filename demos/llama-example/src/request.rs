//! One prompt, and its answer so far.

use anyhow::{Result, ensure};
use example_support::check_ids;
use example_support::llama::Config;

pub(crate) struct Request<'a> {
    config: &'a Config,
    /// The prompt's, and then the answer's.
    tokens: Vec<u32>,
    prompt_length: usize,
    longest: usize,
}

impl<'a> Request<'a> {
    pub(crate) fn new(config: &'a Config, prompt: Vec<u32>, most_new: usize) -> Result<Self> {
        let prompt_length = prompt.len();
        ensure!(
            (1..config.context).contains(&prompt_length),
            "it has {prompt_length} tokens with the chat template, and the model takes 1 to {}",
            config.context - 1
        );
        check_ids(&prompt, config.vocabulary)?;
        let longest = prompt_length.saturating_add(most_new).min(config.context);
        Ok(Self { config, tokens: prompt, prompt_length, longest })
    }

    pub(crate) fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The new tokens, with the end token if there was one.
    pub(crate) fn answer(&self) -> &[u32] {
        &self.tokens[self.prompt_length..]
    }

    /// The most tokens that the prompt and the answer may come to.
    pub(crate) fn longest(&self) -> usize {
        self.longest
    }

    pub(crate) fn push(&mut self, token: u32) {
        self.tokens.push(token);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.has_ended() || self.tokens.len() == self.longest
    }

    pub(crate) fn why_cut_off(&self) -> Option<&'static str> {
        (!self.has_ended()).then_some(match self.longest == self.config.context {
            true => "The model's context is full.",
            false => "--tokens allows a longer one.",
        })
    }

    fn has_ended(&self) -> bool {
        self.answer().last().is_some_and(|token| self.config.end_tokens.contains(token))
    }
}
