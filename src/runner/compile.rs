//! Makes wgpu's pipelines, and checks WGSL.

use super::device::{Connection, own};
use super::{Portable, naga, wgpu};
use crate::runtime::{Mistake, Pipeline, Shader};

pub(super) struct OwnPipeline {
    pub(super) label: String,
    pub(super) bindings: wgpu::BindGroupLayout,
    pub(super) pipeline: wgpu::ComputePipeline,
}

impl OwnPipeline {
    pub(super) fn of(pipeline: &Pipeline) -> &Self {
        own::<Portable<Self>>(&*pipeline.on_device)
    }
}

impl Connection {
    pub(super) fn compile(&self, shader: &Shader, source: &str) -> OwnPipeline {
        let (device, name) = (&self.device, shader.label());
        let label = Some(name.as_str());
        let storage = shader.bindings.iter();
        let storage = storage.map(|b| wgpu::BufferBindingType::Storage { read_only: !b.writable });
        let entries: Vec<_> = (0..)
            .zip([wgpu::BufferBindingType::Uniform].into_iter().chain(storage))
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
            source: wgpu::ShaderSource::Wgsl(source.into()),
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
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
        OwnPipeline { label: name, bindings, pipeline }
    }
}

/// A browser would report a mistake later, and at a line of the whole shader.
pub(super) fn check(source: &str) -> Result<(), Mistake> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    let line =
        |span: naga::Span| span.is_defined().then(|| span.location(source).line_number as usize);
    let module = naga::front::wgsl::parse_str(source).map_err(|error| Mistake {
        line: error.labels().filter_map(|(span, _)| line(span)).max(),
        message: error.message().into(),
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
    validator.validate(&module).map(drop).map_err(|error| {
        let causes =
            std::iter::successors(Some(error.as_inner() as &dyn std::error::Error), |cause| {
                cause.source()
            });
        Mistake {
            line: error.spans().filter_map(|&(span, _)| line(span)).max(),
            message: plain(causes.last().map(ToString::to_string).unwrap_or_default()),
        }
    })
}

/// naga's validator names expressions by their numbers, as in `[3]`, and types by its own structures.
fn plain(message: String) -> String {
    let has_numbers = message.split('[').skip(1).any(|rest| rest.starts_with(char::is_numeric));
    if !has_numbers || message.contains("`return`") {
        return message;
    }
    let kinds = [("Float", "f32"), ("Sint", "i32"), ("Uint", "u32"), ("Bool", "bool")];
    let named = kinds.iter().filter(|(kind, _)| message.contains(&format!("kind: {kind}")));
    match Vec::from_iter(named.map(|&(_, name)| name))[..] {
        ref names @ [_, _, ..] => format!("types that do not fit ({})", names.join(" and ")),
        _ => "a value of a type that does not fit there".into(),
    }
}
