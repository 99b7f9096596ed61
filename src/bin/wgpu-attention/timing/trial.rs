//! One problem on one engine: its fastest run, and whether its result is right.

use std::time::Duration;

use pollster::block_on;
use wgpu_attention::case::Difference;
use wgpu_attention::{Engine, Layout, Outputs, Recording};

use super::{Problem, Sizes};
use crate::failure::Result;
use crate::passes::{Passes, Plans};

pub(crate) struct Trial<'a> {
    problem: &'a Problem,
    /// With results of its own, so that it cannot pass with another trial's.
    passes: Passes,
    recording: Recording,
    /// The families of the kernels that run.
    pub(crate) tiles: Vec<&'static str>,
    pub(crate) fastest: Duration,
}

impl<'a> Trial<'a> {
    /// Compiles the problem and runs it once, since drivers finish compiling on first use.
    pub(crate) fn new(engine: &Engine, problem: &'a Problem) -> Result<Self> {
        let Sizes { batch, heads, queries, head_size, .. } = problem.sizes;
        let output = Layout::new(problem.element, [batch, heads, queries, head_size]);
        let (inputs, given) = (&problem.tensors, problem.given.as_ref());
        let layouts = inputs.map(|_, tensor| *tensor.layout());
        let plans = Plans::new(engine, &problem.attention, &layouts, Outputs::new(output), given)?;
        let mut passes = plans.with_tensors(engine, inputs.clone(), given)?;
        let recording = passes.recording()?;
        block_on(engine.submit(&recording))?;
        let tiles = passes.plans.tiles();
        Ok(Self { problem, passes, recording, tiles, fastest: Duration::MAX })
    }

    pub(crate) fn time(&mut self) -> Result<()> {
        self.fastest = self.fastest.min(block_on(self.passes.engine.time(&self.recording))?);
        Ok(())
    }

    /// Of the latest run, on the problem's sampled rows.
    pub(crate) fn difference(&self) -> Result<Difference> {
        Ok(self.problem.check.difference(&self.passes)?)
    }

    /// Bytes a second for decoding, which memory limits, and otherwise operations a second.
    pub(crate) fn rate(&self) -> f64 {
        let is_decoding = self.problem.kind.is_decoding();
        let amount = if is_decoding { self.problem.bytes() } else { self.problem.operations };
        amount / self.fastest.as_secs_f64()
    }

    pub(crate) fn rate_in_words(&self) -> String {
        match self.problem.kind.is_decoding() {
            true => format!("{:.2} GB/s", self.rate() / 1e9),
            false => format!("{:.4} TFLOP/s", self.rate() / 1e12),
        }
    }
}
