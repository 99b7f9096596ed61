//! `compare`: staged dense, fused dense and sparse attention, timed and checked at several lengths.

mod measure;
mod report;
mod workload;

use std::path::PathBuf;

use clap::{Args, ValueEnum, value_parser};
use pollster::block_on;
use serde::Serialize;

use crate::console;
use crate::device::DeviceFlags;
use crate::failure::{Failure, Result};
use crate::plot::Picture;
use crate::progress::Progress;
use measure::Bench;
pub(crate) use report::{Report, Row};
use workload::Workload;

#[derive(Args)]
pub(crate) struct Compare {
    /// The numbers of tokens
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = workload::positive())]
    #[arg(default_value = "64,128,256,512,1024,2048")]
    lengths: Vec<usize>,
    /// What to time
    #[arg(long, value_enum, value_name = "NAME,…", value_delimiter = ',')]
    #[arg(default_value = "staged,fused,sparse")]
    methods: Vec<Method>,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    device: DeviceFlags,
    /// Report the fastest of N runs after the first
    #[arg(long, value_name = "N", default_value = "5", value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print comma-separated values
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Also draw time and memory against length, as .svg or .png
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Method {
    /// Every key, through a stored score matrix
    Staged,
    /// Every key, with an online softmax
    Fused,
    /// The pattern's keys, with an online softmax
    Sparse,
}

impl Method {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Staged => "staged",
            Self::Fused => "fused",
            Self::Sparse => "sparse",
        }
    }
}

impl Compare {
    pub(crate) fn execute(mut self) -> Result<()> {
        self.methods.sort();
        self.methods.dedup();
        let picture = self.plot.as_deref().map(Picture::check).transpose()?;
        let report = self.measure()?;
        match (self.json, self.csv) {
            (true, _) => console::print_json(&report)?,
            (_, true) => console::print(
                report
                    .csv()
                    .map_err(|error| Failure::Input(format!("cannot write CSV: {error}")))?,
            )?,
            _ => console::print(report.table())?,
        }
        if let Some(picture) = picture {
            picture.save_comparison(&report)?;
        }
        match report.rows.iter().find(|row| !row.matches) {
            Some(Row { method, tokens, .. }) => Err(Failure::Differs(format!(
                "{} attention over {tokens} tokens differs from the reference",
                method.name()
            ))),
            None => Ok(()),
        }
    }

    fn measure(&self) -> Result<Report> {
        // A mistake in the last length should not show only after the others have run.
        for &tokens in &self.lengths {
            self.workload.check(tokens, &self.methods)?;
        }
        let progress = Progress::new("");
        let engine = progress.follow(&self.device.open()?);
        for &tokens in &self.lengths {
            self.workload.check_fits(tokens, &engine)?;
        }

        progress.begin("measuring the device's peak".into());
        let peak_flops = block_on(engine.peak_flops())?;
        let mut report = Report::new(&engine, &self.workload, peak_flops);
        for (index, &tokens) in self.lengths.iter().enumerate() {
            let mut bench = Bench::new(&engine, &self.workload, tokens, self.repeat)?;
            let mut outcomes = Vec::new();
            for &method in &self.methods {
                let count = format!("[{}/{}]", index + 1, self.lengths.len());
                progress.begin(format!("{count} {tokens} tokens, {}", method.name()));
                outcomes.push((method, bench.measure(method)?));
            }
            report.add(tokens, outcomes);
        }
        Ok(report)
    }
}
