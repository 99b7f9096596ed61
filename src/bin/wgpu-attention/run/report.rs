//! What `run` prints.

use std::fmt;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use wgpu_attention::case::Difference;

use super::compute::Computed;
use crate::{console, table};

#[derive(Serialize)]
pub(super) struct Report<'a> {
    adapter: &'a str,
    kernel: &'a str,
    tiles: &'a [&'static str],
    pairs: u64,
    scratch_bytes: u64,
    first_ms: f64,
    min_ms: f64,
    median_ms: f64,
    error: Option<f64>,
    matches: Option<bool>,
    #[serde(skip)]
    difference: Option<Difference>,
    #[serde(skip)]
    repeats: usize,
}

impl<'a> Report<'a> {
    pub(super) fn new(computed: &'a Computed, pairs: u64, difference: Option<Difference>) -> Self {
        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        let mut times = computed.repeats.clone();
        if times.is_empty() {
            times.push(computed.first);
        }
        times.sort();
        Self {
            adapter: &computed.adapter,
            kernel: computed.kernel,
            tiles: &computed.tiles,
            pairs,
            scratch_bytes: computed.scratch_bytes,
            first_ms: milliseconds(computed.first),
            min_ms: milliseconds(times[0]),
            median_ms: milliseconds((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2),
            error: difference.map(|difference| console::finite(difference.error())),
            matches: difference.map(|difference| difference.matches()),
            difference,
            repeats: computed.repeats.len(),
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first_ms, min_ms, median_ms, repeats, .. } = self;
        let mut fields = vec![
            ("adapter", self.adapter.into()),
            ("kernel", self.kernel.into()),
            ("pairs", HumanCount(self.pairs).to_string()),
            ("scratch", HumanBytes(self.scratch_bytes).to_string()),
            ("first run", format!("{first_ms:.3} ms")),
        ];
        if *repeats > 0 {
            let times = format!("fastest {min_ms:.3} ms, median {median_ms:.3} ms of {repeats}");
            fields.push(("later runs", times));
        }
        fields.push(match self.difference {
            Some(difference) if difference.matches() => {
                ("expected", format!("matches: {difference}"))
            }
            Some(difference) => ("expected", format!("differs: {difference}")),
            None => ("expected", "not in the file".into()),
        });
        formatter.write_str(&table::fields(0, &fields))
    }
}
