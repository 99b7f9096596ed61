//! Submits commands in slices that no watchdog ends, waits, and checks that they really ran.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use web_time::Instant;

use super::{
    Buffer, Commands, ComputePass, Outcome, Processor, Resource, Runtime, Slicer, Submission,
    Usage, lock,
};
use crate::error::{Error, Result};

/// In multiply-adds: a third of a second at 100 GFLOP/s.
const DEFAULT_SLICE_BUDGET: u64 = 1 << 34;
/// For a GPU that may be slow: under half a second at 5 GFLOP/s.
const CAUTIOUS_BUDGET: u64 = 1 << 30;
/// Some systems end a submission after half a second, and kernels differ in their speed.
const SLICE_TIME: Duration = Duration::from_millis(100);
/// A slice is at most this many times the one before, in case that one was unusually quick.
const MOST_GROWTH: u64 = 8;
/// The mark of a submission that only copies.
const COPIED: u32 = 0x600D_C0DE;

/// Metal reports a command buffer that it killed as finished. So each submission ends by copying a
/// mark to the host, and a pass ends by setting that mark to a number of its own.
#[derive(Default)]
pub(super) struct Marks {
    /// A quad that passes set, and then one that holds [`COPIED`].
    buffer: Mutex<Option<Buffer>>,
    passes: AtomicU32,
}

impl Runtime {
    /// The work of a slice that the application submits, and that therefore cannot be timed here.
    pub(super) fn untimed_budget(&self) -> u64 {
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

    /// The device's own time if it timed every slice, and otherwise the wall clock's.
    pub(crate) async fn time(&self, commands: &Commands) -> Result<Duration> {
        let start = Instant::now();
        Ok(self.run(commands, true).await?.unwrap_or_else(|| start.elapsed()))
    }

    async fn run(&self, commands: &Commands, is_timed: bool) -> Result<Option<Duration>> {
        let mut taken = commands.take_turns()?;
        taken.outcome = Outcome::CutShort;
        let time = self.run_slices(commands, is_timed).await?;
        taken.outcome = Outcome::Encoded;
        drop(taken);
        for watch in &commands.loop_watches {
            watch.check(self).await?;
        }
        Ok(time)
    }

    async fn run_slices(&self, commands: &Commands, is_timed: bool) -> Result<Option<Duration>> {
        let report = |share| self.progress.iter().for_each(|report| report(share));
        if commands.work() <= self.timed_budget() {
            let time = self
                .run_pass(is_timed, |ending| {
                    Ok((self.pass_ending(commands, ending)?, commands.work()))
                })
                .await?;
            report(1.0);
            return Ok(time);
        }
        let mut slicer = self.watch(|| Slicer::new(self, commands.clone())).await?;
        let mut time = Some(Duration::ZERO);
        while !slicer.is_done() {
            let next = |ending: &Commands| {
                let before = slicer.work_done();
                let pass = slicer.next(self, self.timed_budget(), ending, Ok)?;
                Ok((pass, slicer.work_done() - before))
            };
            let slice_time = self.run_pass(is_timed, next).await?;
            time = time.zip(slice_time).map(|(before, slice)| before + slice);
            report(slicer.progress());
            if !slicer.is_done() && self.is_cancelled.as_ref().is_some_and(|ask| ask()) {
                return Err(Error::Cancelled);
            }
        }
        Ok(time)
    }

    /// `make` gets what the pass must end with, and returns the pass and its work.
    async fn run_pass(
        &self,
        is_timed: bool,
        make: impl FnOnce(&Commands) -> Result<(ComputePass, u64)>,
    ) -> Result<Option<Duration>> {
        let number = self.shared.marks.passes.fetch_add(2, Relaxed) | 1;
        let marked = self.watch(|| {
            let (marks, mut ending) = (self.marks()?, Commands::new(self));
            ending.fill(self, 0..1, number, |_| Resource::whole(&marks))?;
            Ok((make(&ending)?, marks))
        });
        let (((pass, work), marks), start) = (marked.await?, Instant::now());
        let time = self.wait_for(pass, is_timed, vec![(marks, 0..4)], number, |_| ()).await?;
        let waited = start.elapsed();
        self.learn_pace(work, waited);
        // Stale timestamps give no time, or more than has passed. So can a browser's rounded ones.
        Ok(time.filter(|time| !time.is_zero() && *time <= waited))
    }

    fn marks(&self) -> Result<Buffer> {
        let mut buffer = lock(&self.shared.marks.buffer);
        if let Some(known) = &*buffer {
            return Ok(known.clone());
        }
        let quads = [[0; 4], [COPIED; 4]];
        Ok(buffer
            .insert(self.filled_buffer("marks", Usage::Storage, bytemuck::cast_slice(&quads))?)
            .clone())
    }

    /// Hands bytes of a buffer to `read`, after all that has been submitted.
    pub(crate) async fn read(
        &self,
        buffer: &Buffer,
        bytes: Range<u64>,
        read: impl FnMut(&[u8]) + Send,
    ) -> Result<()> {
        let copies = vec![(buffer.clone(), bytes), (self.watch(|| self.marks()).await?, 16..20)];
        self.wait_for(ComputePass::default(), false, copies, COPIED, read).await.map(drop)
    }

    /// The last of the copies is the mark.
    async fn wait_for(
        &self,
        pass: ComputePass,
        is_timed: bool,
        copies: Vec<(Buffer, Range<u64>)>,
        mark: u32,
        mut read: impl FnMut(&[u8]) + Send,
    ) -> Result<Option<Duration>> {
        let mut has_ended = self.is_trusted;
        let read = &mut |bytes: &[u8]| {
            has_ended |= bytes.ends_with(&mark.to_le_bytes());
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

#[cfg(test)]
mod tests {
    use pollster::block_on;

    use super::*;
    use crate::runtime::counting::Counter;

    const TICK: Duration = Duration::from_nanos(1);
    const PAUSE: Duration = Duration::from_millis(2);

    /// Times work of one slice for each of the device's answers. The host pauses after each slice.
    fn time_of(answers: &[Option<Duration>]) -> Duration {
        let (mut runtime, counter) = Counter::runtime(Processor::DiscreteGpu);
        runtime.slice_budget = Some(1);
        runtime.progress = Some(std::sync::Arc::new(|_| std::thread::sleep(PAUSE)));
        let (buffer, mut commands) =
            (runtime.zeroed_buffer("quad", 16).unwrap(), Commands::new(&runtime));
        for _ in answers {
            commands.fill(&runtime, 0..1, 0, |_| Resource::whole(&buffer)).unwrap();
        }
        counter.answer_with(answers);
        let time = block_on(runtime.time(&commands)).unwrap();
        assert_eq!(counter.take_passes().len(), answers.len());
        time
    }

    #[test]
    fn the_times_of_slices_add_up() {
        assert_eq!(time_of(&[Some(TICK), Some(2 * TICK), Some(4 * TICK)]), 7 * TICK);
    }

    #[test]
    fn one_lost_or_stale_time_gives_the_wall_clock_for_all_slices() {
        let hour = Duration::from_secs(3600);
        for (slices, place) in [(1, 0), (3, 0), (3, 1), (3, 2)] {
            for bad in [None, Some(Duration::ZERO), Some(hour)] {
                let mut answers = vec![Some(TICK); slices];
                answers[place] = bad;
                let time = time_of(&answers);
                assert!((PAUSE * slices as u32..hour).contains(&time), "{time:?} for {answers:?}");
            }
        }
    }
}
