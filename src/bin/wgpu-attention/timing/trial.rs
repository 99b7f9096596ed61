//! One problem on one engine: its fastest run, and whether its result is right.

use std::time::Duration;

use pollster::block_on;
use wgpu_attention::case::{Difference, default_tolerance};
use wgpu_attention::ndarray::Axis;
use wgpu_attention::{Engine, Layout, Outputs, Recording, Tensor};

use super::{Kind, Problem, Sizes};
use crate::failure::Result;

pub(crate) struct Trial<'a> {
    engine: Engine,
    problem: &'a Problem,
    recording: Recording,
    /// Its own, so that it cannot pass with another trial's result.
    output: Tensor,
    /// The families of the kernels that run.
    pub(crate) tiles: Vec<&'static str>,
    pub(crate) fastest: Duration,
}

impl<'a> Trial<'a> {
    /// Compiles the problem and runs it once, since drivers finish compiling on first use.
    pub(crate) fn new(engine: &Engine, problem: &'a Problem) -> Result<Self> {
        let Sizes { batch, heads, queries, head_size, .. } = problem.sizes;
        let output =
            engine.allocate(Layout::new(problem.element, [batch, heads, queries, head_size]))?;
        let outputs = Outputs::new(output.clone());
        let plan = engine.plan(&problem.attention, &problem.tensors, &outputs)?;
        let recording = plan.recording(&problem.tensors, &outputs)?;
        block_on(engine.submit(&recording))?;
        let (engine, tiles) = (engine.clone(), plan.tiles());
        Ok(Self { engine, problem, recording, output, tiles, fastest: Duration::MAX })
    }

    pub(crate) fn time(&mut self) -> Result<()> {
        self.fastest = self.fastest.min(block_on(self.engine.time(&self.recording))?);
        Ok(())
    }

    /// Of the latest run, on the problem's sampled rows.
    pub(crate) fn difference(&self) -> Result<Difference> {
        let Problem { rows, expected, element, .. } = self.problem;
        let found = block_on(self.engine.download(&self.output))?.select(Axis(2), rows);
        Ok(Difference::between(
            found.view(),
            expected.view().into_dyn(),
            default_tolerance(*element),
        ))
    }

    /// Bytes a second for decoding, which memory limits, and otherwise operations a second.
    pub(crate) fn rate(&self) -> f64 {
        let is_decoding = self.problem.kind == Kind::Decoding;
        let amount = if is_decoding { self.problem.bytes() } else { self.problem.operations };
        amount / self.fastest.as_secs_f64()
    }

    pub(crate) fn rate_in_words(&self) -> String {
        match self.problem.kind {
            Kind::Decoding => format!("{:.2} GB/s", self.rate() / 1e9),
            _ => format!("{:.4} TFLOP/s", self.rate() / 1e12),
        }
    }
}
