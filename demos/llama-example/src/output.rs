//! The answers on standard output.

use std::io::{Write, stdout};

use anyhow::Result;
use serde_json::json;

use crate::chat::Chat;
use crate::request::Request;

/// Prints the first unfinished answer as it grows. Later ones wait, so that each stays whole.
#[derive(Default)]
pub(crate) struct Stream {
    finished_answers: usize,
    /// Of the answer after those.
    printed_characters: usize,
}

impl Stream {
    pub(crate) fn catch_up(&mut self, chat: &Chat, requests: &[Request<'_>]) -> Result<()> {
        let mut stdout = stdout().lock();
        for request in &requests[self.finished_answers..] {
            let text = chat.decode(request.answer())?;
            if !request.is_done() {
                // A token may end within a character, which the next one completes.
                self.print_rest(&mut stdout, text.trim_end_matches(char::REPLACEMENT_CHARACTER))?;
                break;
            }
            self.print_rest(&mut stdout, &text)?;
            *self = Self { finished_answers: self.finished_answers + 1, printed_characters: 0 };
            let is_last = self.finished_answers == requests.len();
            stdout.write_all(if is_last { b"\n" } else { b"\n\n" })?;
        }
        Ok(stdout.flush()?)
    }

    fn print_rest(&mut self, output: &mut impl Write, text: &str) -> Result<()> {
        let rest: String = text.chars().skip(self.printed_characters).collect();
        self.printed_characters += rest.chars().count();
        Ok(output.write_all(rest.as_bytes())?)
    }
}

pub(crate) fn print_json(chat: &Chat, requests: &[Request<'_>]) -> Result<()> {
    let entry = |ids| Ok(json!({ "ids": ids, "text": chat.decode(ids)? }));
    let list: Vec<_> = requests.iter().map(Request::answer).map(entry).collect::<Result<_>>()?;
    Ok(writeln!(stdout(), "{}", json!(list))?)
}
