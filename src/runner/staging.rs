//! Copies bytes to a buffer by way of an encoder, through mapped buffers that come back once used.
//!
//! `Queue::write_buffer` creates a buffer each time, and lands before all of a submission. wgpu's
//! `StagingBelt` panics once the device is lost.

use std::sync::{Arc, Mutex};

use wgpu::BufferUsages;

use super::device::{Connection, lost};
use super::wgpu;
use crate::error::Result;
use crate::runtime::lock;

/// Each copy costs Metal a command buffer, and it loses the device at 4,096 unsubmitted ones.
const MOST_IN_USE: usize = 256;
const LEAST_BYTES: u64 = 16 << 10;

/// The buffers that are mapped and free. Each one in use holds a weak reference to this.
#[derive(Clone, Default)]
pub(super) struct Staging(Arc<Mutex<Vec<wgpu::Buffer>>>);

impl Staging {
    pub(super) fn has_room(&self) -> bool {
        Arc::weak_count(&self.0) < MOST_IN_USE
    }
}

impl Connection {
    /// On an error, it has recorded nothing.
    pub(super) fn upload(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        target: &wgpu::Buffer,
        bytes: &[u8],
    ) -> Result<()> {
        let size = bytes.len() as u64;
        let buffer = self.staging_buffer(size)?;
        self.guard(|| {
            buffer.get_mapped_range_mut(..size).map_err(lost)?.copy_from_slice(bytes);
            buffer.unmap();
            Ok(())
        })?;
        encoder.copy_buffer_to_buffer(&buffer, 0, target, 0, size);
        let (free, returning) = (Arc::downgrade(&self.staging.0), buffer.clone());
        encoder.map_buffer_on_submit(&buffer, wgpu::MapMode::Write, .., move |outcome| {
            if let Some(free) = outcome.ok().and(free.upgrade()) {
                lock(&free).push(returning);
            }
        });
        Ok(())
    }

    /// A free one that is large enough, or else a new one in place of one that is not.
    fn staging_buffer(&self, size: u64) -> Result<wgpu::Buffer> {
        let candidate = {
            let mut free = lock(&self.staging.0);
            let best = (0..free.len()).min_by_key(|&index| free[index].size().wrapping_sub(size));
            best.map(|index| free.swap_remove(index))
        };
        if let Some(buffer) = candidate.filter(|buffer| buffer.size() >= size) {
            return Ok(buffer);
        }
        let descriptor = wgpu::BufferDescriptor {
            label: Some("attention staging"),
            size: size
                .next_power_of_two()
                .max(LEAST_BYTES)
                .min(self.device.limits().max_buffer_size / 4 * 4),
            usage: BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            mapped_at_creation: true,
        };
        self.guard(|| Ok(self.device.create_buffer(&descriptor)))
    }
}
