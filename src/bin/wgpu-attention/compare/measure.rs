//! Times one method at one length, weighs its memory, and checks its result.

use std::time::Duration;

use pollster::block_on;
use wgpu_attention::case::{Difference, default_tolerance};
use wgpu_attention::ndarray::{ArrayD, Axis};
use wgpu_attention::{
    Arrays, Attention, Coverage, Engine, Error, Kernel, Layout, Outputs, Shape, reference,
};

use super::Method;
use super::workload::Workload;
use crate::device::settle;
use crate::failure::{Failure, Result};

/// Runs that have taken this long together are not repeated again.
const ENOUGH_TIME: Duration = Duration::from_secs(2);
/// The reference checks as many rows as this many multiply-adds of `q·k` pay for.
const REFERENCE_WORK: usize = 1 << 28;
const FEWEST_CHECKED_ROWS: usize = 8;

pub(super) enum Outcome {
    Measured(Measurement),
    /// Why the method cannot run at this length.
    Skipped(String),
}

pub(super) struct Measurement {
    pub(super) time: Duration,
    pub(super) pairs: u64,
    /// Two for each multiply-add of the two products, over the visible pairs.
    pub(super) operations: f64,
    /// Inputs, output and scratch.
    pub(super) memory_bytes: u64,
    /// All that is not an input or the output.
    pub(super) scratch_bytes: u64,
    pub(super) checked_rows: usize,
    pub(super) difference: Difference,
}

/// The inputs of one length.
pub(super) struct Bench<'a> {
    engine: &'a Engine,
    workload: &'a Workload,
    tokens: usize,
    repeat: u32,
    arrays: Arrays<'static>,
    /// The reference's answer for every key, which two methods share.
    dense: Option<ArrayD<f64>>,
}

impl<'a> Bench<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        workload: &'a Workload,
        tokens: usize,
        repeat: u32,
    ) -> Result<Self> {
        Ok(Self { engine, workload, tokens, repeat, arrays: workload.arrays(tokens)?, dense: None })
    }

    pub(super) fn measure(&mut self, method: Method) -> Result<Outcome> {
        match self.run(method) {
            Err(Failure::Library(error @ Error::Limit(_))) if method == Method::Staged => {
                Ok(Outcome::Skipped(error.to_string()))
            }
            measured => measured.map(Outcome::Measured),
        }
    }

    fn run(&mut self, method: Method) -> Result<Measurement> {
        let kernel = if method == Method::Staged { Kernel::Staged } else { Kernel::Fused };
        let engine = self.engine.with_kernel(kernel);
        let attention = self.workload.attention(method, self.tokens)?;
        let layouts = self.arrays.layouts()?;
        let shape = attention.shape(&layouts)?;
        let output = Layout::new(self.workload.element(), shape.output());

        engine.release_scratch();
        let before = allocated_bytes(&engine)?;
        let plan = engine.plan(&attention, &layouts, &Outputs::new(output))?;
        let inputs = engine.upload_all(&self.arrays)?;
        let outputs = Outputs::new(engine.allocate(output)?);
        let recording = plan.recording(&inputs, &outputs)?;
        // Drivers finish compiling on first use.
        block_on(engine.submit(&recording))?;

        let tensors = layouts.iter().map(|(_, layout)| layout).chain([&output]);
        let tensor_bytes: u64 = tensors.map(Layout::buffer_size).sum();
        let memory_bytes = match (before, allocated_bytes(&engine)?) {
            (Some(before), Some(after)) => after.saturating_sub(before),
            _ => tensor_bytes + plan.scratch_bytes(),
        };
        let (mut time, mut total) = (Duration::MAX, Duration::ZERO);
        for _ in 0..self.repeat {
            let taken = block_on(engine.time(&recording))?;
            (time, total) = (time.min(taken), total + taken);
            if total >= ENOUGH_TIME {
                break;
            }
        }

        let rows = checked_rows(&shape);
        let found = block_on(engine.download(outputs.output()))?.select(Axis(2), &rows);
        let expected = self.expected(method, &attention, &rows)?;
        let tolerance = default_tolerance(self.workload.element());
        let pairs = Coverage::of(&attention, &layouts)?.pairs();
        Ok(Measurement {
            time,
            pairs,
            operations: 2.0 * pairs as f64 * (shape.head_size + shape.value_size) as f64,
            memory_bytes,
            scratch_bytes: memory_bytes.saturating_sub(tensor_bytes),
            checked_rows: rows.len(),
            difference: Difference::between(found.view(), expected.view(), tolerance),
        })
    }

    fn expected(
        &mut self,
        method: Method,
        attention: &Attention,
        rows: &[usize],
    ) -> Result<ArrayD<f64>> {
        if let (Method::Fused, Some(dense)) = (method, self.dense.take()) {
            return Ok(dense);
        }
        let expected = reference::attend_rows(attention, &self.arrays, rows)?.output.into_dyn();
        self.dense = (method == Method::Staged).then(|| expected.clone());
        Ok(expected)
    }
}

/// What wgpu's allocator holds, on the back ends that report it.
fn allocated_bytes(engine: &Engine) -> Result<Option<u64>> {
    settle(engine)?;
    Ok(engine.device().generate_allocator_report().map(|report| report.total_allocated_bytes))
}

/// Every row if the reference can afford it, else rows spread evenly from the first to the last.
fn checked_rows(shape: &Shape) -> Vec<usize> {
    let sizes = [shape.batch, shape.heads, shape.keys, shape.head_size];
    let affordable = sizes.iter().fold(REFERENCE_WORK, |rows, size| rows / size);
    let count = affordable.max(FEWEST_CHECKED_ROWS).min(shape.queries) as u64;
    let last = shape.queries as u64 - 1;
    (0..count).map(|index| (index * last / (count - 1).max(1)) as usize).collect()
}
