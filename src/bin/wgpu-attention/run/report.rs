//! What `run` prints.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use wgpu_attention::case::Difference;

use super::comparison::Comparison;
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
    gradients: BTreeMap<&'a str, GradientReport>,
    #[serde(skip)]
    comparison: &'a Comparison,
    #[serde(skip)]
    repeats: usize,
}

#[derive(Serialize)]
struct GradientReport {
    error: Option<f64>,
    matches: Option<bool>,
}

impl<'a> Report<'a> {
    pub(super) fn new(computed: &'a Computed, pairs: u64, comparison: &'a Comparison) -> Self {
        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        let mut times = computed.repeats.clone();
        if times.is_empty() {
            times.push(computed.first);
        }
        times.sort();
        let error = |difference: Difference| console::finite(difference.error());
        let gradients = comparison.gradients.iter().map(|(name, difference)| {
            let matches = difference.map(|difference| difference.matches());
            (name.as_str(), GradientReport { error: difference.map(error), matches })
        });
        Self {
            adapter: &computed.adapter,
            kernel: computed.kernel,
            tiles: &computed.tiles,
            pairs,
            scratch_bytes: computed.scratch_bytes,
            first_ms: milliseconds(computed.first),
            min_ms: milliseconds(times[0]),
            median_ms: milliseconds((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2),
            error: comparison.output.map(error),
            matches: comparison.matches(),
            gradients: gradients.collect(),
            comparison,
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
        let in_words = |difference: Option<Difference>, absent: &str| match difference {
            Some(difference) if difference.matches() => format!("matches: {difference}"),
            Some(difference) => format!("differs: {difference}"),
            None => absent.into(),
        };
        fields.push(("expected", in_words(self.comparison.output, "not in the file")));
        for (name, difference) in &self.comparison.gradients {
            fields.push((name, in_words(*difference, "computed, with nothing to compare it with")));
        }
        formatter.write_str(&table::fields(0, &fields))
    }
}
