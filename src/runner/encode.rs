//! Puts a pass into a command encoder.

use std::num::NonZeroU64;

use super::compile::OwnPipeline;
use super::device::{Handles, buffer_of};
use super::wgpu;
use crate::error::Result;
use crate::runtime::{ComputePass, Launch};

impl Handles {
    /// On an error, it has recorded nothing.
    pub(super) fn encode(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        pass: &ComputePass,
        timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) -> Result<()> {
        if pass.launches.is_empty() {
            return Ok(());
        }
        let groups: Vec<_> =
            self.guard(|| Ok(pass.launches.iter().map(|launch| self.bind(launch)).collect()))?;
        let descriptor = wgpu::ComputePassDescriptor { label: Some("attention"), timestamp_writes };
        let mut encoded = encoder.begin_compute_pass(&descriptor);
        for (launch, group) in pass.launches.iter().zip(&groups) {
            encoded.set_pipeline(&OwnPipeline::of(&launch.pipeline).pipeline);
            encoded.set_bind_group(0, group, &[]);
            encoded.dispatch_workgroups(launch.workgroups, 1, 1);
        }
        Ok(())
    }

    fn bind(&self, launch: &Launch) -> wgpu::BindGroup {
        let entries = (0..).zip(&launch.bindings).map(|(binding, (buffer, bytes))| {
            let (offset, size) = (bytes.start, NonZeroU64::new(bytes.end - bytes.start));
            let bound = wgpu::BufferBinding { buffer: buffer_of(buffer), offset, size };
            wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(bound) }
        });
        let own = OwnPipeline::of(&launch.pipeline);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(&own.label),
            layout: &own.bindings,
            entries: &entries.collect::<Vec<_>>(),
        })
    }
}
