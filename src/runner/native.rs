//! The methods of the handles that take or give wgpu's own types.

use std::marker::PhantomData;

use super::device::{Connection, buffer_of, handle};
use super::encode::ForeignDispatch;
use super::{Engine, Recording, Tensor, capabilities, wgpu};
use crate::error::{Error, Result};
use crate::ops::Context;
use crate::runtime::{Commands, Runtime, View};
use crate::tensor::Layout;

impl Engine {
    /// An engine on the application's own device. It needs WebGPU's default limits and no feature,
    /// and leaves the device's error and device-lost callbacks alone.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let connection = Connection {
            device: device.clone(),
            queue: queue.clone(),
            pipeline_cache: None,
            staging: Default::default(),
        };
        Self(
            Context::new(Runtime::new(connection.into_device(), capabilities::of(device))),
            PhantomData,
        )
    }

    /// The optional features of an adapter that make the engine faster, for the application to add
    /// to those it requests. Today those are subgroups, f16 where there are tensor cores, and 64-bit
    /// integers there and on software drivers. None is experimental.
    pub fn helpful_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        let helpful = match adapter.get_info().device_type {
            _ if cfg!(target_family = "wasm") => wgpu::Features::empty(),
            wgpu::DeviceType::Cpu => wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64,
            _ if Self::matrix_features(adapter).is_empty() => wgpu::Features::SUBGROUP,
            _ => wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64,
        };
        (adapter.features() & helpful)
            | (Self::matrix_features(adapter) & wgpu::Features::SHADER_F16)
    }

    /// The features that let f16 work run on the adapter's tensor cores, or none if it cannot.
    ///
    /// One of them is experimental in wgpu, so requesting it takes `ExperimentalFeatures::enabled`.
    /// The first plan that could use it then checks it on the device, and waits for that.
    pub fn matrix_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        let is_able = adapter.features().contains(capabilities::MATRIX_FEATURES)
            && !capabilities::matrix_sides(adapter).is_empty();
        if is_able { capabilities::MATRIX_FEATURES } else { wgpu::Features::empty() }
    }

    /// A copy that compiles through the application's pipeline cache.
    #[must_use]
    pub fn with_pipeline_cache(&self, cache: &wgpu::PipelineCache) -> Self {
        let connection = Connection {
            pipeline_cache: Some(cache.clone()),
            ..Connection::of(&self.0.runtime).clone()
        };
        self.with(|context| context.runtime.device = connection.into_device())
    }

    /// The device.
    pub fn device(&self) -> &wgpu::Device {
        &Connection::of(&self.0.runtime).device
    }

    /// The queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &Connection::of(&self.0.runtime).queue
    }

    /// A dispatch of the application's own, to [join](Recording::then) to other recordings. A whole
    /// model is then one compute pass, which can be sliced and timed.
    ///
    /// `groups` are bound from index 0, with no dynamic offsets. A slice takes the dispatch whole,
    /// and counts it as about `multiply_adds`. wgpu checks the pipeline against the groups when the
    /// encoder is finished, as it does for any dispatch.
    pub fn dispatch(
        &self,
        pipeline: &wgpu::ComputePipeline,
        groups: &[&wgpu::BindGroup],
        workgroups: [u32; 3],
        multiply_adds: u64,
    ) -> Result<Recording> {
        let runtime = &self.0.runtime;
        let most = runtime.limits().workgroups;
        if workgroups.iter().any(|&count| count as usize > most) {
            let expected = format!("at most the device's {most} on each axis");
            return Err(Error::limit("workgroups", expected, format!("{workgroups:?}")));
        }
        let groups = groups.iter().copied().cloned().collect();
        let dispatch = ForeignDispatch { pipeline: pipeline.clone(), groups, workgroups };
        Ok(Recording::new(
            runtime,
            Commands::foreign(runtime, dispatch.into_opaque(), multiply_adds),
        ))
    }
}

impl Tensor {
    /// A view of the application's buffer.
    pub fn new(buffer: &wgpu::Buffer, layout: Layout) -> Self {
        Self::of(View::new(handle(buffer.clone()), layout))
    }

    /// The buffer.
    pub fn buffer(&self) -> &wgpu::Buffer {
        buffer_of(self.0.buffer())
    }
}
