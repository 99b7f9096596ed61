//! Finds how fast a device could be.

use std::time::Duration;

use super::{Commands, LaunchGrid, PLAIN_THREADS, Params, Resource, Runtime, Shader};
use crate::error::Result;

/// Twelve chains hide the latency of a multiply-add, and fit a CPU's sixteen registers.
const PEAK_QUADS: usize = 3;
/// The unrolled multiply-adds of each chain in a round.
const PEAK_LINKS: usize = 24;
const PEAK_ROUNDS: usize = 64;
/// So small that the numbers hardly grow over all the rounds.
const PEAK_FACTOR: f32 = 1e-4;
/// Long enough that starting and ending a submission are a small share.
const PEAK_TIME: Duration = Duration::from_millis(15);
/// The fastest of these counts, since other work on the machine only ever slows a run.
const PEAK_RUNS: usize = 16;
const MOST_PEAK_WORKGROUPS: usize = 1 << 22;

impl Runtime {
    /// The f32 operations a second of a kernel that only multiplies and adds.
    pub(crate) async fn peak_flops(&self) -> Result<f64> {
        let shader = Shader::new("runtime/peak")
            .define("thread_quads", PEAK_QUADS)
            .define("links", PEAK_LINKS)
            .define("rounds", PEAK_ROUNDS);
        let pipeline = self.pipeline(shader.buffer("sink", true))?;
        let (sink, params) =
            (self.zeroed_buffer("sink", 4)?, Params::default().with("factor", PEAK_FACTOR));
        let work = (PLAIN_THREADS * 4 * PEAK_QUADS * PEAK_LINKS * PEAK_ROUNDS) as u64;
        let runtime = self.for_own_work();

        let (mut workgroups, mut long_runs, mut peak) = (16, 0, 0.0_f64);
        while long_runs < PEAK_RUNS {
            let mut commands = Commands::new(self);
            commands.dispatch(&pipeline, &params, LaunchGrid { workgroups, work }, |_| {
                Resource::whole(&sink)
            })?;
            let time = runtime.time(&commands).await?;
            if time < PEAK_TIME && workgroups < MOST_PEAK_WORKGROUPS {
                workgroups *= 2;
            } else {
                long_runs += 1;
                peak = peak.max(2.0 * commands.work() as f64 / time.as_secs_f64());
            }
        }
        Ok(peak)
    }
}
