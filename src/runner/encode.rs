//! Puts a pass into a command encoder.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use super::compile::OwnPipeline;
use super::device::{Connection, buffer_of, own};
use super::{Portable, wgpu};
use crate::error::Result;
use crate::runtime::{Buffer, ComputePass, Launch, Opaque, Pipeline};

/// A dispatch of the application's.
pub(super) struct ForeignDispatch {
    pub(super) pipeline: wgpu::ComputePipeline,
    pub(super) groups: Vec<wgpu::BindGroup>,
    pub(super) workgroups: [u32; 3],
}

impl ForeignDispatch {
    pub(super) fn into_opaque(self) -> Opaque {
        Arc::new(Portable::new(self))
    }

    fn encode(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        (0..).zip(&self.groups).for_each(|(index, group)| pass.set_bind_group(index, group, &[]));
        let [x, y, z] = self.workgroups;
        pass.dispatch_workgroups(x, y, z);
    }
}

impl Connection {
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
        if let Some((target, bytes)) = &pass.upload {
            self.upload(encoder, buffer_of(target), bytes)?;
        }
        let descriptor = wgpu::ComputePassDescriptor { label: Some("attention"), timestamp_writes };
        let mut encoded = encoder.begin_compute_pass(&descriptor);
        for launch in &pass.launches {
            match launch {
                Launch::Own { pipeline, group, workgroups } => {
                    encoded.set_pipeline(&OwnPipeline::of(pipeline).pipeline);
                    encoded.set_bind_group(0, &**own::<Portable<wgpu::BindGroup>>(&**group), &[]);
                    encoded.dispatch_workgroups(*workgroups, 1, 1);
                }
                Launch::Foreign(dispatch) => {
                    own::<Portable<ForeignDispatch>>(&**dispatch).encode(&mut encoded)
                }
            }
        }
        Ok(())
    }

    pub(super) fn bind(
        &self,
        pipeline: &Pipeline,
        bindings: &[(Buffer, Range<u64>)],
    ) -> wgpu::BindGroup {
        let entries = (0..).zip(bindings).map(|(binding, (buffer, bytes))| {
            let (offset, size) = (bytes.start, NonZeroU64::new(bytes.end - bytes.start));
            let bound = wgpu::BufferBinding { buffer: buffer_of(buffer), offset, size };
            wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(bound) }
        });
        let own = OwnPipeline::of(pipeline);
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(&own.label),
            layout: &own.bindings,
            entries: &entries.collect::<Vec<_>>(),
        })
    }
}
