//! Progress on standard error: a bar on a terminal, and plain lines in a log.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use wgpu_attention::Engine;

use crate::console;

const BAR_LENGTH: u64 = 1000;
/// How long a log stays silent between lines about one task.
const LOG_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new(task: &str) -> Self {
        let style = ProgressStyle::with_template("{msg:40} {wide_bar} {percent:>3}% {elapsed}");
        let bar = ProgressBar::new(BAR_LENGTH)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        Self(bar.with_message(task.to_owned()))
    }

    /// Names the task that starts now.
    pub(crate) fn begin(&self, task: String) {
        if self.0.is_hidden() {
            console::note(&task);
        }
        self.0.set_position(0);
        self.0.set_message(task);
    }

    /// An engine whose submissions move the bar.
    pub(crate) fn follow(&self, engine: &Engine) -> Engine {
        let (bar, last_line) = (self.0.downgrade(), Mutex::new(Instant::now()));
        engine.with_progress(move |done| {
            let Some(bar) = bar.upgrade() else { return };
            bar.set_position((done * BAR_LENGTH as f64) as u64);
            if bar.is_hidden()
                && done < 1.0
                && let Ok(mut last_line) = last_line.lock()
                && last_line.elapsed() >= LOG_INTERVAL
            {
                console::note(format_args!("{}: {:.0}%", bar.message(), done * 100.0));
                *last_line = Instant::now();
            }
        })
    }
}
