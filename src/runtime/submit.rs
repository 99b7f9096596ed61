//! Submits commands in slices that no watchdog ends, waits, and checks that they really ran.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use web_time::Instant;

use super::{
    Buffer, Commands, ComputePass, Processor, Resource, Runtime, Slicer, Submission, Usage,
};
use crate::error::{Error, Result};

/// In multiply-adds: a third of a second at 100 GFLOP/s.
pub(crate) const DEFAULT_SLICE_BUDGET: u64 = 1 << 34;
/// For a GPU that may be slow: under half a second at 5 GFLOP/s.
const CAUTIOUS_BUDGET: u64 = 1 << 30;
/// Some systems end a submission after half a second, and kernels differ in their speed.
const SLICE_TIME: Duration = Duration::from_millis(100);
/// A slice is at most this many times the one before, in case that one was unusually quick.
const MOST_GROWTH: u64 = 8;
/// What a submission that ran to its end leaves in its mark.
const ENDED: u32 = 0x600D_C0DE;

impl Runtime {
    /// The work of a slice that the application submits, and that therefore cannot be timed here.
    pub(crate) fn untimed_budget(&self) -> u64 {
        self.slice_budget.unwrap_or(
            match (self.shared.pace.load(Relaxed), self.capabilities().processor) {
                (0, Processor::OtherGpu) => CAUTIOUS_BUDGET,
                (0, _) => DEFAULT_SLICE_BUDGET,
                (pace, _) => pace.min(DEFAULT_SLICE_BUDGET),
            },
        )
    }

    fn timed_budget(&self) -> u64 {
        self.slice_budget.unwrap_or(
            match (self.shared.pace.load(Relaxed), self.capabilities().processor) {
                (_, Processor::Cpu) => DEFAULT_SLICE_BUDGET,
                (0, _) => CAUTIOUS_BUDGET,
                (pace, _) => pace,
            },
        )
    }

    /// Sizes later slices by one that has ended. Small ones mostly show the cost of submitting.
    pub(super) fn learn_pace(&self, work: u64, time: Duration) {
        let is_paced =
            self.slice_budget.is_none() && self.capabilities().processor != Processor::Cpu;
        if is_paced && work >= self.timed_budget() / 2 {
            let pace = (work as f64 * SLICE_TIME.div_duration_f64(time)) as u64;
            let pace = pace.min(work.saturating_mul(MOST_GROWTH)).max(CAUTIOUS_BUDGET / 2);
            self.shared.pace.store(pace, Relaxed);
        }
    }

    pub(crate) async fn submit(&self, commands: &Commands) -> Result<()> {
        self.run(commands, false).await.map(drop)
    }

    /// The device's own time where it has a clock, and otherwise the wall clock's.
    pub(crate) async fn time(&self, commands: &Commands) -> Result<Duration> {
        let start = Instant::now();
        let on_device = self.run(commands, true).await?;
        // Browsers round timestamps, so short work can seem to take none.
        Ok(if on_device.is_zero() { start.elapsed() } else { on_device })
    }

    async fn run(&self, commands: &Commands, is_timed: bool) -> Result<Duration> {
        let report = |share| self.progress.iter().for_each(|report| report(share));
        if commands.work() <= self.timed_budget() {
            let pass = self.watch(|| self.pass(commands)).await?;
            let time = self.run_pass(pass, commands.work(), is_timed).await?;
            report(1.0);
            return Ok(time);
        }
        let mut slicer = self.watch(|| Slicer::new(self, commands.clone())).await?;
        let mut time = Duration::ZERO;
        while !slicer.is_done() {
            let before = slicer.work_done();
            let pass = self.watch(|| slicer.next(self, self.timed_budget(), Ok)).await?;
            time += self.run_pass(pass, slicer.work_done() - before, is_timed).await?;
            report(slicer.progress());
        }
        Ok(time)
    }

    /// Metal reports a command buffer that it killed as finished, so the pass ends by setting a mark.
    async fn run_pass(&self, mut pass: ComputePass, work: u64, is_timed: bool) -> Result<Duration> {
        let marked = self.watch(|| {
            let (mark, mut marking) = (self.zeroed_buffer("mark", 16)?, Commands::new(self));
            marking.fill(self, 0..1, ENDED, |_| Resource::whole(&mark))?;
            pass.launches.extend(self.pass(&marking)?.launches);
            Ok(mark)
        });
        let (mark, start) = (marked.await?, Instant::now());
        let time = self.wait_for(pass, is_timed, vec![(mark, 0..4)], |_| ()).await?;
        self.learn_pace(work, start.elapsed());
        Ok(time.unwrap_or_default())
    }

    /// Hands bytes of a buffer to `read`, after all that has been submitted.
    pub(super) async fn read(
        &self,
        buffer: &Buffer,
        bytes: Range<u64>,
        read: impl FnMut(&[u8]) + Send,
    ) -> Result<()> {
        let mark = self.watch(|| self.filled_buffer("mark", Usage::Storage, &ENDED.to_le_bytes()));
        let copies = vec![(buffer.clone(), bytes), (mark.await?, 0..4)];
        self.wait_for(ComputePass::default(), false, copies, read).await.map(drop)
    }

    /// The last of the copies is the mark.
    async fn wait_for(
        &self,
        pass: ComputePass,
        is_timed: bool,
        copies: Vec<(Buffer, Range<u64>)>,
        mut read: impl FnMut(&[u8]) + Send,
    ) -> Result<Option<Duration>> {
        let mut has_ended = self.is_trusted;
        let read = &mut |bytes: &[u8]| {
            has_ended |= bytes.ends_with(&ENDED.to_le_bytes());
            read(bytes);
        };
        let submission = Submission { pass, is_timed, is_trusted: self.is_trusted, copies, read };
        let time = self.device.submit(submission).await?;
        if !has_ended {
            let cause =
                "it reported work as finished that did not end, as after a watchdog's reset";
            return Err(Error::Device(cause.into()));
        }
        Ok(time)
    }
}
