//! The operations that are not attention or a linear map. Each takes whole f32 buffers.

use wgpu_attention::wgpu::{self, CommandEncoder, ComputePipeline, include_wgsl};
use wgpu_attention::{Engine, Tensor};

pub(crate) struct Operations {
    device: wgpu::Device,
    embed: ComputePipeline,
    norm: ComputePipeline,
    add: ComputePipeline,
    relu: ComputePipeline,
    argmax: ComputePipeline,
}

impl Operations {
    pub(crate) fn new(engine: &Engine, epsilon: f64) -> Self {
        let device = engine.device();
        let compile = |shader: wgpu::ShaderModuleDescriptor<'_>, constants: &[(&str, f64)]| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: shader.label,
                layout: None,
                module: &device.create_shader_module(shader),
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants,
                    ..Default::default()
                },
                cache: None,
            })
        };
        Self {
            device: device.clone(),
            embed: compile(include_wgsl!("../shaders/embed.wgsl"), &[]),
            norm: compile(include_wgsl!("../shaders/norm.wgsl"), &[("epsilon", epsilon)]),
            add: compile(include_wgsl!("../shaders/add.wgsl"), &[]),
            relu: compile(include_wgsl!("../shaders/relu.wgsl"), &[]),
            argmax: compile(include_wgsl!("../shaders/argmax.wgsl"), &[]),
        }
    }

    pub(crate) fn embed(
        &self,
        encoder: &mut CommandEncoder,
        tokens: &Tensor,
        table: &Tensor,
        vectors: &Tensor,
    ) {
        self.dispatch(encoder, &self.embed, &[tokens, table, vectors]);
    }

    pub(crate) fn norm(
        &self,
        encoder: &mut CommandEncoder,
        input: &Tensor,
        scales: &Tensor,
        output: &Tensor,
    ) {
        self.dispatch(encoder, &self.norm, &[input, scales, output]);
    }

    pub(crate) fn add(&self, encoder: &mut CommandEncoder, change: &Tensor, total: &Tensor) {
        self.dispatch(encoder, &self.add, &[change, total]);
    }

    pub(crate) fn relu(&self, encoder: &mut CommandEncoder, values: &Tensor) {
        self.dispatch(encoder, &self.relu, &[values]);
    }

    pub(crate) fn argmax(&self, encoder: &mut CommandEncoder, logits: &Tensor, token: &Tensor) {
        self.dispatch(encoder, &self.argmax, &[logits, token]);
    }

    /// Binds the tensors in order, and starts a workgroup for each token of the first.
    fn dispatch(
        &self,
        encoder: &mut CommandEncoder,
        pipeline: &ComputePipeline,
        tensors: &[&Tensor],
    ) {
        let entries: Vec<_> = (0..)
            .zip(tensors)
            .map(|(binding, tensor)| wgpu::BindGroupEntry {
                binding,
                resource: tensor.buffer().as_entire_binding(),
            })
            .collect();
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        });
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(tensors[0].layout().shape()[0] as u32, 1, 1);
    }
}
