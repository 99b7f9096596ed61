//! Submits a pass, waits for it, and reads buffers back.

use std::time::Duration;

use futures_intrusive::channel::shared::oneshot_channel;
use wgpu::BufferUsages;

use super::device::{Handles, buffer_of, lost};
use super::wgpu;
use crate::error::Result;
use crate::runtime::{ComputePass, Contents, Submission};

/// The start and the end of a pass.
const TIMESTAMP_BYTES: u64 = 16;

impl Handles {
    pub(super) async fn submit(&self, submission: Submission<'_>) -> Result<Option<Duration>> {
        let is_timed =
            submission.is_timed && self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let (sender, receiver) = oneshot_channel();
        let submitted = self.watch(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let timestamps = self.encode_timed(&mut encoder, &submission.pass, is_timed)?;
            let copies =
                submission.copies.iter().map(|(buffer, bytes)| (buffer_of(buffer), bytes.clone()));
            let copies: Vec<_> = copies
                .chain(timestamps.iter().map(|buffer| (buffer, 0..TIMESTAMP_BYTES)))
                .collect();
            let size = copies.iter().map(|(_, bytes)| bytes.end - bytes.start).sum();
            let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
            let readback = self.buffer("attention readback", usage, Contents::Zeros(size))?;
            copies.into_iter().fold(0, |offset, (buffer, bytes)| {
                encoder.copy_buffer_to_buffer(
                    buffer,
                    bytes.start,
                    &readback,
                    offset,
                    bytes.end - bytes.start,
                );
                offset + bytes.end - bytes.start
            });
            self.queue.submit([encoder.finish()]);
            readback.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
            Ok(readback)
        });
        let readback = submitted.await?;
        // Browsers poll by themselves, and refuse to wait.
        #[cfg(not(target_family = "wasm"))]
        match super::wait(&self.device) {
            Err(_) if submission.is_trusted => {
                (submission.read)(&vec![0; readback.size() as usize]);
                return Ok(None);
            }
            waited => waited.map_err(lost)?,
        }
        receiver.receive().await.ok_or_else(|| lost("no answer"))?.map_err(lost)?;

        let bytes = readback.get_mapped_range(..).map_err(lost)?;
        let (copied, timestamps) =
            bytes.split_at(bytes.len() - usize::from(is_timed) * TIMESTAMP_BYTES as usize);
        (submission.read)(copied);
        Ok(bytemuck::try_pod_read_unaligned(timestamps).ok().and_then(|[start, end]: [u64; 2]| {
            let nanoseconds =
                end.saturating_sub(start) as f64 * f64::from(self.queue.get_timestamp_period());
            Duration::try_from_secs_f64(nanoseconds * 1e-9).ok().filter(|_| start > 0)
        }))
    }

    /// Returns the buffer that will hold the pass's timestamps, if it is timed.
    fn encode_timed(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        pass: &ComputePass,
        is_timed: bool,
    ) -> Result<Option<wgpu::Buffer>> {
        if !is_timed {
            return self.encode(encoder, pass, None).map(|()| None);
        }
        let (label, ty) = ("attention timestamps", wgpu::QueryType::Timestamp);
        let query_set = &self.device.create_query_set(&wgpu::QuerySetDescriptor {
            label: Some(label),
            ty,
            count: 2,
        });
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let resolved = self.buffer(label, usage, Contents::Zeros(TIMESTAMP_BYTES))?;
        let writes = wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(0),
            end_of_pass_write_index: Some(1),
        };
        self.encode(encoder, pass, Some(writes))?;
        encoder.resolve_query_set(query_set, 0..2, &resolved, 0);
        Ok(Some(resolved))
    }
}
