//! Finds how fast a device reads its memory.

use std::time::Duration;

use super::{Commands, LaunchGrid, PLAIN_THREADS, Params, Processor, Resource, Runtime, Shader};
use crate::error::Result;

const THREAD_QUADS: usize = 8;
const WORKGROUP_BYTES: u64 = (16 * THREAD_QUADS * PLAIN_THREADS) as u64;
/// The fastest of these counts, since other work on the machine only ever slows a run.
const RUNS: usize = 8;

impl Runtime {
    /// The bytes a second of a kernel that only reads.
    pub(crate) async fn peak_bandwidth(&self) -> Result<f64> {
        // Several times the largest cache of such a processor.
        let wanted: u64 = match self.capabilities().processor {
            Processor::DiscreteGpu => 1 << 30,
            Processor::OtherGpu => 256 << 20,
            Processor::Cpu => 64 << 20,
        };
        let workgroups = wanted.min(self.limits().binding_bytes) / WORKGROUP_BYTES;
        let (bytes, runtime) = (workgroups * WORKGROUP_BYTES, self.for_own_work());
        let prepared = runtime.watch(|| {
            let shader = Shader::new("runtime/bandwidth").define("thread_quads", THREAD_QUADS);
            let pipeline = self.pipeline(shader.buffer("source", false).buffer("sink", true))?;
            let (source, sink) =
                (self.zeroed_buffer("source", bytes)?, self.zeroed_buffer("sink", 4)?);
            let (mut filling, mut reading) = (Commands::new(self), Commands::new(self));
            // Memory that was never written may be read without reaching it.
            filling.fill(self, 0..bytes / 16, 0x9E37_79B9, |_| Resource::whole(&source))?;
            let grid = LaunchGrid { workgroups: workgroups as usize, work: WORKGROUP_BYTES };
            reading.dispatch(&pipeline, &Params::default(), grid, |name| {
                Resource::whole(if name == "sink" { &sink } else { &source })
            })?;
            Ok((filling, reading))
        });
        let (filling, reading) = prepared.await?;
        runtime.submit(&filling).await?;
        let mut fastest = Duration::MAX;
        for _ in 0..RUNS {
            fastest = fastest.min(runtime.time(&reading).await?);
        }
        Ok(bytes as f64 / fastest.as_secs_f64())
    }
}
