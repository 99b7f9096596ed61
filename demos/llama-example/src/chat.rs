//! From a user's prompt to token ids, and from an answer's ids to text.

use anyhow::{Context, Error, Result, ensure};
use example_support::{Files, note};
use tokenizers::Tokenizer;
use tokenizers::normalizers::{Replace, Sequence};

use crate::template::Template;

/// It goes inside each special token that a user wrote. The tokenizer then finds no such token
/// there, and its normaliser takes this out again. No command-line argument can contain it.
const BREAKER: &str = "\0";

pub(crate) struct Chat {
    tokenizer: Tokenizer,
    template: Option<Template>,
}

impl Chat {
    pub(crate) fn read(files: &Files) -> Result<Self> {
        let mut tokenizer = files.tokenizer()?;
        let unbreak = Replace::new(BREAKER, "").map_err(Error::msg)?.into();
        let normalizers = [unbreak].into_iter().chain(tokenizer.get_normalizer().cloned());
        tokenizer.with_normalizer(Some(Sequence::new(normalizers.collect())));
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::msg)?;

        let template = Template::read(files)?;
        if template.is_none() {
            note("The model has no chat template, so it continues each prompt as plain text.");
        }
        Ok(Self { tokenizer, template })
    }

    /// The ids of a conversation in which the user has said `prompt`, and the model is to answer.
    pub(crate) fn encode(&self, prompt: &str) -> Result<Vec<u32>> {
        ensure!(!prompt.trim().is_empty(), "it is empty");
        let mut text = self.break_special_tokens(prompt);
        if let Some(template) = &self.template {
            text = template.render(&text).context("the model's chat template failed")?;
        }
        // A template writes the start token itself.
        let encoding = self.tokenizer.encode_fast(text, self.template.is_none());
        Ok(encoding.map_err(Error::msg)?.get_ids().to_vec())
    }

    pub(crate) fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, true).map_err(Error::msg)
    }

    /// Otherwise a prompt that mentions the end of a turn would end the user's turn.
    fn break_special_tokens(&self, prompt: &str) -> String {
        let added = self.tokenizer.get_added_tokens_decoder();
        let special = added.values().filter(|token| token.special);
        special.fold(prompt.to_owned(), |text, token| {
            let (first, rest) = token.content.split_at(token.content.ceil_char_boundary(1));
            text.replace(&token.content, &[first, BREAKER, rest].concat())
        })
    }
}
