//! The application's own compute shaders.

use wgpu_attention::{Engine, Tensor, wgpu};

/// A shader on its tensors, with a thread for each number of the last.
pub(crate) struct Shader {
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    workgroups: u32,
}

impl Shader {
    pub(crate) fn new(
        engine: &Engine,
        source: wgpu::ShaderModuleDescriptor<'_>,
        constants: &[(&str, f64)],
        tensors: [&Tensor; 3],
    ) -> Self {
        let device = engine.device();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: source.label,
            layout: None,
            module: &device.create_shader_module(source),
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                constants,
                ..Default::default()
            },
            cache: None,
        });
        let entries = [0, 1, 2].map(|binding| wgpu::BindGroupEntry {
            binding,
            resource: tensors[binding as usize].buffer().as_entire_binding(),
        });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        });
        let threads: usize = tensors[2].layout().shape().iter().product();
        Self { pipeline, bindings, workgroups: threads.div_ceil(64) as u32 }
    }

    pub(crate) fn encode(&self, encoder: &mut wgpu::CommandEncoder) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.dispatch_workgroups(self.workgroups, 1, 1);
    }
}
