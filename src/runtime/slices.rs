//! Turns commands into passes, whole or a slice at a time.

use super::commands::Dispatch;
use super::scratch::Buffers;
use super::view::Memory;
use super::{Commands, ComputePass, Grid, Launch, Runtime, Usage, lock};
use crate::error::Result;

/// Commands that are being taken in slices, with scratch memory of their own.
#[derive(Debug)]
pub(crate) struct Slicer {
    commands: Commands,
    scratch: Buffers,
    cursor: Cursor,
}

/// How far commands have been taken.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    dispatch: usize,
    workgroup: usize,
    work: u64,
}

impl Runtime {
    /// All the commands as one pass, on the shared scratch memory. One queue orders all passes, so
    /// they cannot disturb each other there.
    pub(crate) fn pass(&self, commands: &Commands) -> Result<ComputePass> {
        let scratch = {
            let mut shared = lock(&self.shared.scratch);
            shared.grow(self, &commands.scratch)?;
            shared.clone()
        };
        take(self, commands, &scratch, &mut Cursor::default(), u64::MAX)
    }
}

impl Slicer {
    pub(crate) fn new(runtime: &Runtime, commands: Commands) -> Result<Self> {
        let mut scratch = Buffers::default();
        scratch.grow(runtime, &commands.scratch)?;
        Ok(Self { commands, scratch, cursor: Cursor::default() })
    }

    /// Hands the next `budget` multiply-adds to `encode`, and moves on unless that fails.
    pub(crate) fn next<T>(
        &mut self,
        runtime: &Runtime,
        budget: u64,
        encode: impl FnOnce(ComputePass) -> Result<T>,
    ) -> Result<T> {
        let mut cursor = self.cursor;
        let encoded = encode(take(runtime, &self.commands, &self.scratch, &mut cursor, budget)?)?;
        self.cursor = cursor;
        Ok(encoded)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.cursor.dispatch == self.commands.dispatches.len()
    }

    pub(super) fn work_done(&self) -> u64 {
        self.cursor.work
    }

    /// From 0 to 1.
    pub(crate) fn progress(&self) -> f64 {
        if self.is_done() {
            1.0
        } else {
            self.cursor.work as f64 / self.commands.work().max(1) as f64
        }
    }
}

/// The launches from `cursor` on that fit the budget, and at least one workgroup.
fn take(
    runtime: &Runtime,
    commands: &Commands,
    scratch: &Buffers,
    cursor: &mut Cursor,
    budget: u64,
) -> Result<ComputePass> {
    let limits = runtime.limits();
    let (mut taken, mut words, mut spent) = (Vec::new(), Vec::new(), 0_u64);
    while let Some(dispatch) = commands.dispatches.get(cursor.dispatch) {
        let Grid { workgroups, work } = dispatch.grid;
        let affordable = (budget.saturating_sub(spent) / work.max(1)).max(u64::from(spent == 0));
        let count = affordable.min(limits.workgroups.min(workgroups - cursor.workgroup) as u64);
        if count == 0 {
            break;
        }
        let first_word = words.len();
        words.extend(&dispatch.words);
        words[first_word + dispatch.first_workgroup] = cursor.workgroup as u32;
        let bytes = 4 * first_word as u64..4 * words.len().next_multiple_of(4) as u64;
        words.resize(words.len().next_multiple_of(limits.uniform_alignment / 4), 0);
        taken.push((dispatch, bytes, count as u32));

        spent = spent.saturating_add(work.max(1).saturating_mul(count));
        cursor.workgroup = (cursor.workgroup + count as usize) % workgroups;
        cursor.dispatch += usize::from(cursor.workgroup == 0);
    }
    cursor.work = cursor.work.saturating_add(spent);
    if taken.is_empty() {
        return Ok(ComputePass::default());
    }
    // Each pass has its own. Were they written to one buffer, two passes would both see the last.
    let uniforms =
        runtime.filled_buffer("parameters", Usage::Uniform, bytemuck::cast_slice(&words))?;
    let launches = taken.into_iter().map(|(dispatch, bytes, workgroups): (&Dispatch, _, _)| {
        let storage = dispatch.bindings.iter().map(|(memory, bytes)| match memory {
            Memory::Buffer(buffer) => (buffer.clone(), bytes.clone()),
            Memory::Scratch(name) => (scratch.get(*name).clone(), bytes.clone()),
        });
        let bindings = [(uniforms.clone(), bytes)].into_iter().chain(storage).collect();
        Launch { pipeline: dispatch.pipeline.clone(), bindings, workgroups }
    });
    Ok(ComputePass { launches: launches.collect() })
}
