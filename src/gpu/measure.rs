//! Times work on the device, and finds how fast the device could be.

use std::time::Duration;

use web_time::Instant;
use wgpu::BufferUsages;

use super::recording::{Grid, Resource};
use super::{Engine, Recording, wgpu};
use crate::shader::{PLAIN_THREADS, Shader};
use crate::{Error, Result};

/// Twelve chains hide the latency of a multiply-add, and fit a CPU's sixteen registers.
const PEAK_QUADS: usize = 3;
/// The unrolled steps of each chain in a round.
const PEAK_STEPS: usize = 24;
const PEAK_ROUNDS: usize = 64;
/// So small that the numbers hardly grow over all the steps.
const PEAK_FACTOR: f32 = 1e-4;
/// Long enough that starting and ending a submission are a small share.
const PEAK_TIME: Duration = Duration::from_millis(15);
/// The fastest of these counts, since other work on the machine only ever slows a run.
const PEAK_RUNS: usize = 16;
const MOST_PEAK_WORKGROUPS: usize = 1 << 22;

impl Engine {
    /// Runs a recording as [`submit`](Self::submit) does, and returns how long it took.
    ///
    /// On a device with the feature `TIMESTAMP_QUERY` that is the device's own time, summed over
    /// the slices. Otherwise it is the wall clock's, with encoding and waiting. Drivers may compile
    /// during a first run, so time a later one.
    pub async fn time(&self, recording: &Recording) -> Result<Duration> {
        let has_timestamps = self.device().features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let create = || has_timestamps.then(|| Timestamps::new(self)).transpose();
        let timed = Recording { timestamps: self.watch(create).await?, ..recording.clone() };
        let start = Instant::now();
        let ticks = self.submit_counting_ticks(&timed).await?;
        let seconds = ticks as f64 * f64::from(self.queue().get_timestamp_period()) * 1e-9;
        // Browsers round timestamps, so short work can seem to take none.
        let on_device = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
        Ok(on_device.unwrap_or_else(|| start.elapsed()))
    }

    /// The f32 operations a second of a kernel that only multiplies and adds, with a multiply-add
    /// counted as two. It takes under a second to measure.
    pub async fn peak_flops(&self) -> Result<f64> {
        let shader = Shader::new("peak")
            .define("quads", PEAK_QUADS)
            .define("steps", PEAK_STEPS)
            .define("rounds", PEAK_ROUNDS);
        let pipeline = self.pipeline(shader.buffer("sink", true))?;
        let sink = self.buffer("sink", 4, BufferUsages::STORAGE, false)?;
        let work = (PLAIN_THREADS * 4 * PEAK_QUADS * PEAK_STEPS * PEAK_ROUNDS) as u64;
        // The runs are short by construction, and gaps between slices would lower the figure.
        let mut engine = self.with_slice_budget(u64::MAX);
        engine.progress = None;

        let (mut workgroups, mut long_runs, mut peak) = (16, 0, 0.0_f64);
        while long_runs < PEAK_RUNS {
            let (mut recording, grid) = (Recording::new(&engine), Grid { workgroups, work });
            recording.dispatch(&pipeline, &PEAK_FACTOR, grid, |_| Resource::Buffer(&sink))?;
            let time = engine.time(&recording).await?;
            if time < PEAK_TIME && workgroups < MOST_PEAK_WORKGROUPS {
                workgroups *= 2;
            } else {
                long_runs += 1;
                peak = peak.max(2.0 * recording.work() as f64 / time.as_secs_f64());
            }
        }
        Ok(peak)
    }

    /// Submits what `encode` adds, and waits. Returns the ticks that it took, or 0 if not timed.
    pub(super) async fn submit_slice(
        &self,
        timestamps: Option<&Timestamps>,
        encode: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<()>,
    ) -> Result<u64> {
        let Some(timestamps) = timestamps else {
            return self.submit_and_read(4, |encoder, _| encode(encoder)).await.map(|_| 0);
        };
        let record = |encoder: &mut wgpu::CommandEncoder, readback: &wgpu::Buffer| {
            timestamps.start(encoder);
            encode(encoder)?;
            encoder.resolve_query_set(&timestamps.queries, 0..2, &timestamps.resolved, 0);
            encoder.copy_buffer_to_buffer(&timestamps.resolved, 0, readback, 0, Timestamps::BYTES);
            Ok(())
        };
        let readback = self.submit_and_read(Timestamps::BYTES, record).await?;
        let bytes = readback.get_mapped_range(..).map_err(|e| Error::Device(e.to_string()))?;
        let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(&bytes);
        // A driver that drops the empty first pass leaves no start.
        Ok(if start == 0 { 0 } else { end.saturating_sub(start) })
    }
}

/// The start and the end of a slice.
#[derive(Clone, Debug)]
pub(super) struct Timestamps {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
}

impl Timestamps {
    const BYTES: u64 = 16;

    fn new(engine: &Engine) -> Result<Self> {
        let (label, ty) = (Some("attention timestamps"), wgpu::QueryType::Timestamp);
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        Ok(Self {
            queries: engine.device().create_query_set(&wgpu::QuerySetDescriptor {
                label,
                ty,
                count: 2,
            }),
            resolved: engine.buffer("timestamps", Self::BYTES, usage, false)?,
        })
    }

    /// Only passes can write timestamps everywhere, and a slice may begin by clearing a buffer.
    fn start(&self, encoder: &mut wgpu::CommandEncoder) {
        let both = wgpu::ComputePassTimestampWrites {
            beginning_of_pass_write_index: Some(0),
            ..self.end()
        };
        let label = Some("attention start");
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label,
            timestamp_writes: Some(both),
        });
    }

    /// For every pass of a slice: the last one to end leaves its time.
    pub(super) fn end(&self) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(1),
        }
    }
}
