//! Makes pipelines, which the browser compiles on another thread.

use std::cell::OnceCell;
use std::rc::Rc;

use js_sys::{JsNullable, Promise};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::future_to_promise;
use web_sys::{
    GpuBindGroupLayout, GpuBindGroupLayoutDescriptor, GpuBindGroupLayoutEntry,
    GpuBufferBindingLayout, GpuBufferBindingType, GpuComputePipeline, GpuComputePipelineDescriptor,
    GpuDevice, GpuPipelineLayoutDescriptor, GpuProgrammableStage, GpuShaderModuleDescriptor,
    gpu_shader_stage,
};

use super::device::Connection;
use super::failed;
use crate::error::Result;
use crate::runtime::{Pipeline, Shader};

#[derive(Clone)]
pub(super) struct WebPipeline {
    pub(super) bindings: GpuBindGroupLayout,
    descriptor: GpuComputePipelineDescriptor,
    outcome: Rc<OnceCell<Result<GpuComputePipeline>>>,
    /// It is fulfilled once there is an outcome.
    compiled: Promise,
}

impl WebPipeline {
    pub(super) fn of(pipeline: &Pipeline) -> &Self {
        super::own(&*pipeline.on_device)
    }

    pub(super) async fn wait(&self) {
        if self.outcome.get().is_none() {
            let _ = self.compiled.clone().await;
        }
    }

    /// If nothing has waited for it, the device's queue waits instead.
    pub(super) fn now(&self, device: &GpuDevice) -> Result<GpuComputePipeline> {
        self.outcome.get_or_init(|| Ok(device.create_compute_pipeline(&self.descriptor))).clone()
    }
}

impl Connection {
    pub(super) fn compile(&self, shader: &Shader, source: &str) -> Result<WebPipeline> {
        let (device, bindings) = (&self.device, self.bindings_of(shader)?);
        // naga refuses this directive, so the templates leave it out.
        let has_subgroups = source.contains("@builtin(subgroup_");
        let code = if has_subgroups { &format!("enable subgroups;\n{source}") } else { source };
        let module = device.create_shader_module(&GpuShaderModuleDescriptor::new(code));
        let groups = GpuPipelineLayoutDescriptor::new(&[JsNullable::wrap(bindings.clone())]);
        let descriptor = GpuComputePipelineDescriptor::new(
            &device.create_pipeline_layout(&groups),
            &GpuProgrammableStage::new(&module),
        );
        descriptor.set_label(&shader.label());

        let (promise, outcome) =
            (device.create_compute_pipeline_async(&descriptor), Rc::new(OnceCell::new()));
        let place = outcome.clone();
        let compiled = future_to_promise(async move {
            let _ = place.set(promise.await.map_err(failed));
            Ok(JsValue::UNDEFINED)
        });
        let pipeline = WebPipeline { bindings, descriptor, outcome, compiled };
        self.unfinished.borrow_mut().push(pipeline.clone());
        Ok(pipeline)
    }

    /// Waits for all pipelines so far. A plan may have found some that another had started.
    pub(super) fn compiling(&self) -> impl Future<Output = ()> + use<> {
        let mut unfinished = self.unfinished.borrow_mut();
        unfinished.retain(|pipeline| pipeline.outcome.get().is_none());
        let pipelines = unfinished.clone();
        async move {
            for pipeline in pipelines {
                pipeline.wait().await;
            }
        }
    }

    fn bindings_of(&self, shader: &Shader) -> Result<GpuBindGroupLayout> {
        use GpuBufferBindingType::{ReadOnlyStorage, Storage, Uniform};
        let storage =
            shader.bindings.iter().map(|own| if own.writable { Storage } else { ReadOnlyStorage });
        let entries = (0..).zip([Uniform].into_iter().chain(storage)).map(|(binding, kind)| {
            let (entry, buffer) = (
                GpuBindGroupLayoutEntry::new(binding, gpu_shader_stage::COMPUTE),
                GpuBufferBindingLayout::new(),
            );
            buffer.set_type(kind);
            entry.set_buffer(&buffer);
            entry
        });
        let descriptor = GpuBindGroupLayoutDescriptor::new(&Vec::from_iter(entries));
        self.device.create_bind_group_layout(&descriptor).map_err(failed)
    }
}
