//! The application's own shaders, as recordings that join the library's.

use anyhow::{Result, ensure};
use wgpu_attention::{Engine, Recording, Tensor, wgpu};

/// A compute shader in which each workgroup takes one row.
pub struct Shader {
    engine: Engine,
    pipeline: wgpu::ComputePipeline,
    width: usize,
}

impl Shader {
    /// Compiles it with values for its `override` constants, of which `width` is always one.
    pub fn new(
        engine: &Engine,
        source: wgpu::ShaderModuleDescriptor<'_>,
        width: usize,
        constants: &[(&str, f64)],
    ) -> Self {
        let device = engine.device();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: source.label,
            layout: None,
            module: &device.create_shader_module(source),
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[&[("width", width as f64)], constants].concat(),
                ..Default::default()
            },
            cache: None,
        });
        Self { engine: engine.clone(), pipeline, width }
    }

    /// Binds contiguous tensors in order, once for all the steps that use them.
    pub fn bind(&self, tensors: &[&Tensor]) -> Result<Operation> {
        let device = self.engine.device();
        let entry = |(binding, tensor)| {
            Ok(wgpu::BindGroupEntry { binding, resource: resource(device, tensor)? })
        };
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipeline.get_bind_group_layout(0),
            entries: &(0..).zip(tensors.iter().copied()).map(entry).collect::<Result<Vec<_>>>()?,
        });
        let (engine, pipeline) = (self.engine.clone(), self.pipeline.clone());
        Ok(Operation { shader: Self { engine, pipeline, ..*self }, bindings })
    }
}

/// A [`Shader`] on its tensors.
pub struct Operation {
    shader: Shader,
    bindings: wgpu::BindGroup,
}

impl Operation {
    /// The work on the first `rows` rows.
    pub fn recording(&self, rows: usize) -> Result<Recording> {
        let Shader { engine, pipeline, width } = &self.shader;
        let (workgroups, work) = ([rows.try_into()?, 1, 1], (rows * width) as u64);
        Ok(engine.dispatch(pipeline, &[&self.bindings], workgroups, work)?)
    }
}

/// A view of as many rows as a step uses.
pub fn first_rows(tensor: &Tensor, rows: usize) -> Result<Tensor> {
    Ok(tensor.with_layout(tensor.layout().narrow(0, 0..rows)?))
}

fn resource<'a>(device: &wgpu::Device, tensor: &'a Tensor) -> Result<wgpu::BindingResource<'a>> {
    let layout = tensor.layout();
    let offset = (layout.offset() * layout.element().size()) as u64;
    let (size, limit) =
        (layout.buffer_size() - offset, device.limits().max_storage_buffer_binding_size);
    ensure!(
        size <= limit,
        "a tensor of shape {:?} has {size} bytes, and this device binds at most {limit}",
        layout.shape()
    );
    let (buffer, size) = (tensor.buffer(), wgpu::BufferSize::new(size));
    Ok(wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size }))
}
