//! Times one method at one length, weighs its memory, and checks its result.

use std::time::Duration;

use pollster::block_on;
use wgpu_attention::case::Difference;
use wgpu_attention::{Arrays, Coverage, Engine, Error, Kernel, Layout, Outputs, Shape};

use super::Method;
use super::workload::Workload;
use crate::device::settle;
use crate::failure::{Failure, Result};
use crate::passes::{Given, Plans, operations};
use crate::spot_check::SpotCheck;

/// Runs that have taken this long together are not repeated again.
const ENOUGH_TIME: Duration = Duration::from_secs(2);
/// The reference checks as many rows as this many multiply-adds of `q·k` pay for.
const REFERENCE_WORK: usize = 1 << 28;
/// With the backward pass, a row costs the reference about this many times as much.
const BACKWARD_COST: usize = 4;
const FEWEST_CHECKED_ROWS: usize = 8;

pub(super) enum Outcome {
    Measured(Measurement),
    /// Why the method cannot run at this length.
    Skipped(String),
}

pub(super) struct Measurement {
    pub(super) time: Duration,
    pub(super) pairs: u64,
    pub(super) operations: f64,
    /// Inputs, output, any gradients, and scratch.
    pub(super) memory_bytes: u64,
    /// All that is not an input, the output or a gradient.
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
    given: Option<Given<'static>>,
    /// The reference's answer for every key, which two methods share.
    dense: Option<SpotCheck>,
}

impl<'a> Bench<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        workload: &'a Workload,
        tokens: usize,
        repeat: u32,
    ) -> Result<Self> {
        let (arrays, given) = (workload.arrays(tokens)?, workload.given(tokens)?);
        Ok(Self { engine, workload, tokens, repeat, arrays, given, dense: None })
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
        let given = self.given.as_ref();
        let plans = Plans::new(&engine, &attention, &layouts, Outputs::new(output), given)?;
        let mut passes = plans.with_tensors(&engine, engine.upload_all(&self.arrays)?, given)?;
        let recording = passes.recording()?;
        // Drivers finish compiling on first use.
        block_on(engine.submit(&recording))?;

        let tensor_bytes = passes.tensor_bytes();
        let memory_bytes = match (before, allocated_bytes(&engine)?) {
            (Some(before), Some(after)) => after.saturating_sub(before),
            _ => tensor_bytes + passes.plans.scratch_bytes(),
        };
        let (mut time, mut total) = (Duration::MAX, Duration::ZERO);
        for _ in 0..self.repeat {
            let taken = block_on(engine.time(&recording))?;
            (time, total) = (time.min(taken), total + taken);
            if total >= ENOUGH_TIME {
                break;
            }
        }

        let check = match self.dense.take().filter(|_| method == Method::Fused) {
            Some(dense) => dense,
            None => {
                let rows = checked_rows(&shape, given.is_some());
                SpotCheck::new(&attention, &self.arrays, given, rows)?
            }
        };
        let pairs = Coverage::of(&attention, &layouts)?.pairs();
        let measurement = Measurement {
            time,
            pairs,
            operations: operations(&shape, pairs, given.is_some()),
            memory_bytes,
            scratch_bytes: memory_bytes.saturating_sub(tensor_bytes),
            checked_rows: check.row_count(),
            difference: check.difference(&passes)?,
        };
        self.dense = (method == Method::Staged).then_some(check);
        Ok(measurement)
    }
}

/// What wgpu's allocator holds, on the back ends that report it.
fn allocated_bytes(engine: &Engine) -> Result<Option<u64>> {
    settle(engine)?;
    Ok(engine.device().generate_allocator_report().map(|report| report.total_allocated_bytes))
}

/// Every row if the reference can afford it, else rows spread evenly from the first to the last.
fn checked_rows(shape: &Shape, has_backward: bool) -> Vec<usize> {
    let cost = if has_backward { BACKWARD_COST } else { 1 };
    let sizes = [shape.batch, shape.heads, shape.keys, shape.head_size, cost];
    let affordable = sizes.iter().fold(REFERENCE_WORK, |rows, size| rows / size);
    let count = affordable.max(FEWEST_CHECKED_ROWS).min(shape.queries) as u64;
    let last = shape.queries as u64 - 1;
    (0..count).map(|index| (index * last / (count - 1).max(1)) as usize).collect()
}
