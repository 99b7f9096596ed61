//! Puts a pass into a command encoder, or submits it and reads buffers back.

use std::ops::Range;

use js_sys::Uint8Array;
use web_sys::gpu_buffer_usage::{COPY_DST, MAP_READ};
use web_sys::{
    GpuBindGroup, GpuBindGroupDescriptor, GpuBindGroupEntry, GpuBuffer, GpuBufferBinding,
    GpuCommandEncoder, GpuComputePassDescriptor, gpu_map_mode,
};

use super::buffers::{create, gpu_buffer};
use super::compile::WebPipeline;
use super::device::Connection;
use super::{failed, own};
use crate::error::Result;
use crate::runtime::{Buffer, ComputePass, Launch, Opaque, Pipeline, Submission};
use crate::tensor::reserved;

impl Connection {
    /// On an error, it has recorded nothing.
    pub(super) fn encode(&self, encoder: &GpuCommandEncoder, pass: &ComputePass) -> Result<()> {
        if pass.launches.is_empty() {
            return Ok(());
        }
        let pipelines = launches(pass).map(|(pipeline, ..)| pipeline.now(&self.device));
        let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
        if let Some((target, bytes)) = &pass.upload {
            self.staging.upload(&self.device, encoder, gpu_buffer(target), bytes)?;
        }
        let descriptor = GpuComputePassDescriptor::new();
        descriptor.set_label("attention");
        let encoded = encoder.begin_compute_pass_with_descriptor(&descriptor);
        for ((_, group, workgroups), pipeline) in launches(pass).zip(pipelines) {
            encoded.set_pipeline(&pipeline);
            encoded.set_bind_group(0, Some(own(&**group)));
            encoded.dispatch_workgroups(workgroups);
        }
        encoded.end();
        Ok(())
    }

    pub(super) fn bind(
        &self,
        pipeline: &Pipeline,
        bindings: &[(Buffer, Range<u64>)],
    ) -> GpuBindGroup {
        let entries = (0..).zip(bindings).map(|(number, (buffer, bytes))| {
            let binding = GpuBufferBinding::new(gpu_buffer(buffer));
            binding.set_offset_f64(bytes.start as f64);
            binding.set_size_f64((bytes.end - bytes.start) as f64);
            GpuBindGroupEntry::new_with_gpu_buffer_binding(number, &binding)
        });
        let layout = &WebPipeline::of(pipeline).bindings;
        self.device
            .create_bind_group(&GpuBindGroupDescriptor::new(&Vec::from_iter(entries), layout))
    }

    pub(super) async fn submit(&self, submission: Submission<'_>) -> Result<()> {
        let Submission { pass, copies, read, .. } = submission;
        for (pipeline, ..) in launches(&pass) {
            pipeline.wait().await;
        }
        let (readback, verdict) = self.scoped(|| {
            let size = copies.iter().map(|(_, bytes)| bytes.end - bytes.start).sum();
            let readback = create(&self.device, "attention readback", size, MAP_READ | COPY_DST)?;
            let (encoder, mut offset) = (self.device.create_command_encoder(), 0);
            self.encode(&encoder, &pass)?;
            for (buffer, bytes) in &copies {
                copy(&encoder, (gpu_buffer(buffer), bytes.clone()), (&readback, offset))?;
                offset += bytes.end - bytes.start;
            }
            self.device.queue().submit(&[encoder.finish()]);
            Ok(readback)
        });
        verdict.await?;
        let readback = readback?;
        let bytes = mapped_bytes(&readback).await;
        readback.destroy();
        bytes.map(|bytes| read(&bytes))
    }
}

/// Only wgpu's runner takes the application's own dispatches.
fn launches(pass: &ComputePass) -> impl Iterator<Item = (&WebPipeline, &Opaque, u32)> {
    pass.launches.iter().map(|launch| match launch {
        Launch::Own { pipeline, group, workgroups } => {
            (WebPipeline::of(pipeline), group, *workgroups)
        }
        Launch::Foreign(_) => unreachable!("this runner makes no foreign dispatch"),
    })
}

pub(super) fn copy(
    encoder: &GpuCommandEncoder,
    (source, bytes): (&GpuBuffer, Range<u64>),
    (target, offset): (&GpuBuffer, u64),
) -> Result<()> {
    let [start, offset, size] = [bytes.start, offset, bytes.end - bytes.start].map(|n| n as f64);
    encoder
        .copy_buffer_to_buffer_with_f64_and_f64_and_f64(source, start, target, offset, size)
        .map_err(failed)
}

/// All that a buffer holds, after what has been submitted.
pub(super) async fn mapped_bytes(buffer: &GpuBuffer) -> Result<Vec<u8>> {
    let mut bytes = reserved("a download", buffer.size() as u64)?;
    buffer.map_async(gpu_map_mode::READ).await.map_err(failed)?;
    let mapped = Uint8Array::new(&buffer.get_mapped_range().map_err(failed)?.into());
    bytes.resize(mapped.length() as usize, 0);
    mapped.copy_to(&mut bytes);
    buffer.unmap();
    Ok(bytes)
}
