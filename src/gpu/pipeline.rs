//! Compiles shader variants, once each.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Engine, wgpu};
use crate::shader::{FIRST_STORAGE_BINDING, Shader};
use crate::{Error, Result};

pub(super) type Pipelines = HashMap<Shader, Pipeline>;

/// A compiled shader. Clones are cheap.
#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    pub(super) shader: Arc<Shader>,
    pub(super) source: Arc<str>,
    pub(super) bindings: wgpu::BindGroupLayout,
    pub(super) compiled: wgpu::ComputePipeline,
}

impl Engine {
    /// The name and the WGSL of each shader that this engine has compiled, for profilers and offline
    /// compilers. Names are unique and can serve as file names. Neither they nor the WGSL are stable.
    pub fn shaders(&self) -> Vec<(String, String)> {
        let describe = |(shader, pipeline): (&Shader, &Pipeline)| {
            (shader.template.replace('/', "_"), pipeline.source.to_string())
        };
        let mut shaders: Vec<_> = self.pipelines().iter().map(describe).collect();
        shaders.sort();
        for (index, (name, _)) in shaders.iter_mut().enumerate() {
            *name = format!("{index:02}_{name}");
        }
        shaders
    }

    pub(crate) fn pipeline(&self, shader: Shader) -> Result<Pipeline> {
        let shader = shader.define("has_long_words", self.has_long_words());
        if let Some(known) = self.pipelines().get(&shader) {
            return Ok(known.clone());
        }
        let limit = self.device_limits().max_storage_buffers_per_shader_stage;
        if shader.bindings.len() > limit as usize {
            let expected = format!("at most the device's {limit}");
            return Err(Error::limit("storage buffers", expected, shader.bindings.len()));
        }
        // The lock is not held meanwhile, so that other threads can plan what is already compiled.
        let source = shader.render()?;
        let pipeline = self.guard(|| Ok(self.compile(&shader, source)))?;
        Ok(self.pipelines().entry(shader).or_insert(pipeline).clone())
    }

    fn compile(&self, shader: &Shader, source: String) -> Pipeline {
        let (device, label) = (self.device(), Some(shader.template));
        let uniforms = [wgpu::BufferBindingType::Uniform; FIRST_STORAGE_BINDING];
        let storage = shader.bindings.iter();
        let storage = storage.map(|b| wgpu::BufferBindingType::Storage { read_only: !b.writable });
        let entries: Vec<_> = (0..)
            .zip(uniforms.into_iter().chain(storage))
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty,
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            })
            .collect();
        let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&bindings)],
            immediate_size: 0,
        });
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label,
            source: wgpu::ShaderSource::Wgsl(source.as_str().into()),
        });
        let compiled = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&layout),
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                // Shaders write before they read, and zeroing takes some compilers many seconds.
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: self.pipeline_cache.as_ref(),
        });
        Pipeline { shader: Arc::new(shader.clone()), source: source.into(), bindings, compiled }
    }
}
