//! Tokens a second.

use std::fmt;
use std::time::Duration;

/// What one step did.
pub(crate) struct Step {
    pub(crate) new_tokens: usize,
    /// Whether each of its sequences had one token.
    pub(crate) is_decoding: bool,
    pub(crate) time: Duration,
}

#[derive(Default)]
pub(crate) struct Speed(Vec<Step>);

impl Speed {
    pub(crate) fn add(&mut self, step: Step) {
        self.0.push(step);
    }
}

impl fmt::Display for Speed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Drivers may compile during the first decoding step, so the rate is that of the later
        // ones, unless there are none.
        let mut timed: Vec<_> = self.0.iter().filter(|step| step.is_decoding).skip(1).collect();
        if timed.is_empty() {
            timed.extend(&self.0);
        }
        let time: Duration = timed.iter().map(|step| step.time).sum();
        let timed_tokens: usize = timed.iter().map(|step| step.new_tokens).sum();
        let rate = timed_tokens as f64 / time.as_secs_f64();
        let tokens: usize = self.0.iter().map(|step| step.new_tokens).sum();
        let plural = if tokens == 1 { "" } else { "s" };
        write!(formatter, "{tokens} token{plural}, {rate:.1} tokens a second")
    }
}
