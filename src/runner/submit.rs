//! Submits a pass, waits for it, and reads buffers back.

use std::ops::Range;
use std::time::Duration;

use futures_intrusive::channel::shared::oneshot_channel;
use wgpu::BufferUsages;

use super::device::{Connection, buffer_of, lost};
use super::wgpu;
use crate::error::Result;
use crate::runtime::{Contents, Submission};

/// The start and the end of a pass.
const TIMESTAMP_BYTES: u64 = 16;
const TIMESTAMPS: &str = "attention timestamps";

/// Bytes to copy to the host.
type Copies = Vec<(wgpu::Buffer, Range<u64>)>;

impl Connection {
    pub(super) async fn submit(&self, submission: Submission<'_>) -> Result<Option<Duration>> {
        let Submission { pass, is_timed, is_trusted, copies, read } = submission;
        let is_timed = is_timed && self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let mut timestamps = None;
        let encode = |encoder: &mut wgpu::CommandEncoder| {
            timestamps = is_timed.then(|| self.timestamps());
            let writes = timestamps.as_ref().map(|query_set| wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(0),
                end_of_pass_write_index: Some(1),
            });
            self.encode(encoder, &pass, writes)?;
            let copies = copies.iter();
            Ok(copies.map(|(buffer, bytes)| (buffer_of(buffer).clone(), bytes.clone())).collect())
        };
        self.run(is_trusted, encode, read).await?;
        match timestamps {
            Some(timestamps) => self.time_between(&timestamps, is_trusted).await,
            None => Ok(None),
        }
    }

    fn timestamps(&self) -> wgpu::QuerySet {
        let (label, ty) = (Some(TIMESTAMPS), wgpu::QueryType::Timestamp);
        self.device.create_query_set(&wgpu::QuerySetDescriptor { label, ty, count: 2 })
    }

    /// For a pass that has ended. On Apple's chips, timestamps that are resolved in the pass's own
    /// submission are often zero or stale.
    async fn time_between(
        &self,
        timestamps: &wgpu::QuerySet,
        is_trusted: bool,
    ) -> Result<Option<Duration>> {
        let resolve = |encoder: &mut wgpu::CommandEncoder| {
            let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
            let resolved = self.buffer(TIMESTAMPS, usage, Contents::Zeros(TIMESTAMP_BYTES))?;
            encoder.resolve_query_set(timestamps, 0..2, &resolved, 0);
            Ok(vec![(resolved, 0..TIMESTAMP_BYTES)])
        };
        let [start, end]: [u64; 2] =
            self.run(is_trusted, resolve, bytemuck::pod_read_unaligned).await?;
        let ticks = end.checked_sub(start).filter(|_| start > 0);
        let tick_seconds = f64::from(self.queue.get_timestamp_period()) * 1e-9;
        Ok(ticks.and_then(|ticks| Duration::try_from_secs_f64(ticks as f64 * tick_seconds).ok()))
    }

    /// Submits what `encode` records and the copies that it returns, and waits. `read` gets the
    /// copies' bytes, end to end.
    async fn run<T>(
        &self,
        #[cfg_attr(target_family = "wasm", expect(unused, reason = "browsers do the waiting"))]
        is_trusted: bool,
        encode: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<Copies>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let (sender, receiver) = oneshot_channel();
        let submitted = self.watch(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let copies = encode(&mut encoder)?;
            let size = copies.iter().map(|(_, bytes)| bytes.end - bytes.start).sum();
            let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
            let readback = self.buffer("attention readback", usage, Contents::Zeros(size))?;
            copies.into_iter().fold(0, |offset, (buffer, bytes)| {
                let size = bytes.end - bytes.start;
                encoder.copy_buffer_to_buffer(&buffer, bytes.start, &readback, offset, size);
                offset + size
            });
            self.queue.submit([encoder.finish()]);
            readback.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
            Ok(readback)
        });
        let readback = submitted.await?;
        // Browsers poll by themselves, and refuse to wait.
        #[cfg(not(target_family = "wasm"))]
        match super::wait(&self.device) {
            Err(_) if is_trusted => return Ok(read(&vec![0; readback.size() as usize])),
            waited => waited.map_err(lost)?,
        }
        receiver.receive().await.ok_or_else(|| lost("no answer"))?.map_err(lost)?;
        Ok(read(&readback.get_mapped_range(..).map_err(lost)?))
    }
}
