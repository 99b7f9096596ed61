//! Turns commands into passes, whole or a slice at a time.

use std::any::Any;

use super::commands::{Dispatch, Slicing};
use super::pass::Piece;
use super::scratch::Buffers;
use super::turn::Taken;
use super::{Commands, ComputePass, LaunchGrid, Outcome, Runtime, lock, pieces};
use crate::error::Result;

/// Commands that are being taken in slices, with scratch memory of their own.
#[derive(Debug)]
pub(crate) struct Slicer {
    commands: Commands,
    scratch: Buffers,
    cursor: Cursor,
    /// From the first slice that the application encodes to the last.
    taken: Option<Taken>,
}

/// How far commands have been taken.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    dispatch: usize,
    workgroup: usize,
    work: u64,
}

impl Runtime {
    /// Adds all the commands to the application's encoder. On an error it has added nothing.
    pub(crate) fn encode(&self, commands: &Commands, encoder: &mut dyn Any) -> Result<()> {
        let mut taken = commands.take_turns()?;
        self.device.encode(encoder, &self.pass_ending(commands, &Commands::new(self))?)?;
        taken.outcome = Outcome::Encoded;
        Ok(())
    }

    /// The commands, and then an `ending` that needs no scratch memory, as one pass on the shared
    /// scratch memory. One queue orders all passes, so they cannot disturb each other there.
    pub(super) fn pass_ending(
        &self,
        commands: &Commands,
        ending: &Commands,
    ) -> Result<ComputePass> {
        let scratch = {
            let mut shared = lock(&self.shared.scratch);
            shared.grow(self, &commands.scratch)?;
            shared.clone()
        };
        let all = [whole(self, commands), whole(self, ending)].concat();
        self.pass_of(&all, &scratch, commands.is_step)
    }
}

impl Slicer {
    pub(crate) fn new(runtime: &Runtime, commands: Commands) -> Result<Self> {
        let mut scratch = Buffers::default();
        scratch.grow(runtime, &commands.scratch)?;
        if commands.dispatches.is_empty() {
            commands.take_turns()?.outcome = Outcome::Encoded;
        }
        Ok(Self { commands, scratch, cursor: Cursor::default(), taken: None })
    }

    /// Adds the next slice, if there is one, to the application's encoder.
    pub(crate) fn encode_next(&mut self, runtime: &Runtime, encoder: &mut dyn Any) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let mut taken = self.taken.take().map_or_else(|| self.commands.take_turns(), Ok)?;
        let encoded =
            self.next(runtime, runtime.untimed_budget(), &Commands::new(runtime), |pass| {
                runtime.device.encode(encoder, &pass)
            });
        if encoded.is_ok() {
            taken.outcome = if self.is_done() { Outcome::Encoded } else { Outcome::CutShort };
        }
        self.taken = (taken.outcome == Outcome::CutShort).then_some(taken);
        encoded
    }

    /// Hands the next `budget` multiply-adds to `encode`, and moves on unless that fails.
    pub(super) fn next<T>(
        &mut self,
        runtime: &Runtime,
        budget: u64,
        ending: &Commands,
        encode: impl FnOnce(ComputePass) -> Result<T>,
    ) -> Result<T> {
        let mut cursor = self.cursor;
        let slice =
            [take(runtime, &self.commands, &mut cursor, budget), whole(runtime, ending)].concat();
        // The bind groups of slices are of no use later, since they have scratch memory of their own.
        let encoded = encode(runtime.pass_of(&slice, &self.scratch, false)?)?;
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

fn whole<'a>(runtime: &Runtime, commands: &'a Commands) -> Vec<Piece<'a>> {
    let run = commands.dispatches.iter().filter(|own| own.slicing != Slicing::OnlyInSlices);
    let launches = |Dispatch { program, grid, .. }: &'a Dispatch| {
        pieces(0..grid.workgroups, runtime.limits().workgroups).map(move |own| (program, own))
    };
    run.flat_map(launches).collect()
}

/// The pieces from `cursor` on that fit the budget, and at least one workgroup.
fn take<'a>(
    runtime: &Runtime,
    commands: &'a Commands,
    cursor: &mut Cursor,
    budget: u64,
) -> Vec<Piece<'a>> {
    let (mut taken, mut spent, mut is_tied) = (Vec::new(), 0_u64, false);
    while let Some(dispatch) = commands.dispatches.get(cursor.dispatch) {
        let LaunchGrid { workgroups, work } = dispatch.grid;
        // The application states the work of its own dispatches, and may state any.
        let left = if budget == u64::MAX { budget } else { budget.saturating_sub(spent) };
        let affordable = (left / work.max(1)).max(u64::from(spent == 0));
        let affordable = match dispatch.slicing == Slicing::Tied {
            true if is_tied || spent == 0 || affordable >= workgroups as u64 => u64::MAX,
            true => 0,
            false => affordable,
        };
        is_tied = dispatch.slicing == Slicing::Tied;
        let count =
            affordable.min(runtime.limits().workgroups.min(workgroups - cursor.workgroup) as u64);
        if count == 0 {
            break;
        }
        taken.push((&dispatch.program, cursor.workgroup..cursor.workgroup + count as usize));
        spent = spent.saturating_add(work.max(1).saturating_mul(count));
        cursor.workgroup = (cursor.workgroup + count as usize) % workgroups;
        cursor.dispatch += usize::from(cursor.workgroup == 0);
    }
    cursor.work = cursor.work.saturating_add(spent);
    taken
}
