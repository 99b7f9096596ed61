//! What `compare` found, as a table, as JSON and as CSV.

use std::iter::once;

use comfy_table::CellAlignment;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;
use serde_json::json;
use wgpu_attention::{Engine, wgpu};

use super::Method;
use super::measure::Outcome;
use super::workload::Workload;
use crate::{console, table};

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) adapter: String,
    backend: String,
    pub(crate) workload: String,
    backward: bool,
    peak_gflops: f64,
    clock: &'static str,
    memory_source: &'static str,
    pub(crate) rows: Vec<Row>,
    skipped: Vec<Skipped>,
}

/// One method at one length.
#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) tokens: usize,
    pub(crate) method: Method,
    pairs: u64,
    pub(crate) time_ms: f64,
    speedup_over_staged: Option<f64>,
    speedup_over_fused: Option<f64>,
    gflops: f64,
    share_of_peak: f64,
    /// Inputs, output, any gradients, and scratch.
    pub(crate) memory_bytes: u64,
    scratch_bytes: u64,
    checked_rows: usize,
    error: f64,
    pub(crate) matches: bool,
}

#[derive(Serialize)]
struct Skipped {
    tokens: usize,
    method: Method,
    reason: String,
}

impl Report {
    pub(super) fn new(engine: &Engine, workload: &Workload, peak_flops: f64) -> Self {
        let (device, info) = (engine.device(), engine.device().adapter_info());
        let has_timestamps = device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let has_report = device.generate_allocator_report().is_some();
        Self {
            adapter: info.name,
            backend: info.backend.to_string(),
            workload: workload.to_string(),
            backward: workload.backward,
            peak_gflops: peak_flops / 1e9,
            clock: if has_timestamps { "timestamp queries" } else { "wall clock" },
            memory_source: if has_report { "allocator report" } else { "engine's own count" },
            rows: Vec::new(),
            skipped: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, tokens: usize, outcomes: Vec<(Method, Outcome)>) {
        let mut measured = Vec::new();
        for (method, outcome) in outcomes {
            match outcome {
                Outcome::Measured(measurement) => measured.push((method, measurement)),
                Outcome::Skipped(reason) => self.skipped.push(Skipped { tokens, method, reason }),
            }
        }
        for (method, measurement) in &measured {
            let speedup_over = |baseline| {
                let (_, other) = measured.iter().find(|(method, _)| *method == baseline)?;
                Some(other.time.div_duration_f64(measurement.time))
            };
            let seconds = measurement.time.as_secs_f64();
            let gflops = measurement.operations / seconds / 1e9;
            self.rows.push(Row {
                tokens,
                method: *method,
                pairs: measurement.pairs,
                time_ms: seconds * 1e3,
                speedup_over_staged: speedup_over(Method::Staged),
                speedup_over_fused: speedup_over(Method::Fused),
                gflops,
                share_of_peak: gflops / self.peak_gflops,
                memory_bytes: measurement.memory_bytes,
                scratch_bytes: measurement.scratch_bytes,
                checked_rows: measurement.checked_rows,
                error: console::finite(measurement.difference.error()),
                matches: measurement.difference.matches(),
            });
        }
    }

    pub(super) fn table(&self) -> String {
        let tensors = if self.backward { "inputs, output, gradients" } else { "inputs, output" };
        let heading = table::fields(
            0,
            &[
                ("adapter", format!("{} on {}", self.adapter, self.backend)),
                ("peak", format!("{:.1} GFLOP/s in f32 multiply-adds", self.peak_gflops)),
                ("workload", self.workload.clone()),
                ("time", format!("the fastest run, by {}", self.clock)),
                ("memory", format!("{tensors} and scratch, from the {}", self.memory_source)),
            ],
        );
        let titles = "tokens,method,pairs,ms,vs staged,vs fused,GFLOP/s,of peak,memory,error";
        let lines = once(titles.split(',').map(String::from).collect());
        let lines = lines.chain(self.rows.iter().map(Row::cells));

        let mut paragraphs = vec![heading, table::columns(0, CellAlignment::Right, lines)];
        if self.rows.iter().any(Row::is_sampled) {
            paragraphs.push("* checked on a sample of the rows".into());
        }
        paragraphs.extend(self.skipped.iter().map(|Skipped { tokens, method, reason }| {
            format!("{} at {tokens} tokens was skipped: {reason}", method.name())
        }));
        paragraphs.join("\n\n")
    }

    /// A skipped row has only its length, method and adapter.
    pub(super) fn csv(&self) -> csv::Result<String> {
        const COLUMNS: &str = "tokens,method,pairs,time_ms,speedup_over_staged,speedup_over_fused,\
            gflops,share_of_peak,memory_bytes,scratch_bytes,checked_rows,error,matches";
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        csv.write_record(COLUMNS.split(',').chain(["adapter"]))?;
        let rows = self.rows.iter().map(|row| json!(row));
        for record in rows.chain(self.skipped.iter().map(|skipped| json!(skipped))) {
            let cells: Vec<_> = COLUMNS.split(',').map(|column| &record[column]).collect();
            csv.serialize((cells, &self.adapter))?;
        }
        csv.flush()?;
        Ok(String::from_utf8_lossy(csv.get_ref()).trim_end_matches('\n').into())
    }
}

impl Row {
    fn is_sampled(&self) -> bool {
        self.checked_rows < self.tokens
    }

    fn cells(&self) -> Vec<String> {
        let ratio = |ratio: Option<f64>| ratio.map_or("-".into(), |ratio| format!("{ratio:.2}x"));
        let verdict = if self.matches { "" } else { "WRONG " };
        let mark = if self.is_sampled() { "*" } else { "" };
        vec![
            self.tokens.to_string(),
            self.method.name().into(),
            HumanCount(self.pairs).to_string(),
            format!("{:.3}", self.time_ms),
            ratio(self.speedup_over_staged),
            ratio(self.speedup_over_fused),
            format!("{:.2}", self.gflops),
            format!("{:.1}%", self.share_of_peak * 100.0),
            HumanBytes(self.memory_bytes).to_string(),
            format!("{verdict}{mark}{:.1e}", self.error),
        ]
    }
}
