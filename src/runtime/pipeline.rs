//! Compiles shader variants, once each.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use super::disguise::disguise_params;
use super::link::{Linked, link};
use super::{LOOP_WATCH, Runtime, Shader, lock};
use crate::error::{Error, Result};

pub(super) type Cache = HashMap<Shader, Pipeline>;

/// A handle to a compiled shader.
pub(crate) type Pipeline = Arc<Compiled>;

pub(crate) struct Compiled {
    pub(crate) shader: Shader,
    /// What [`Device::compile`](super::Device::compile) made.
    pub(crate) on_device: Box<dyn Any + Send + Sync>,
    source: String,
    pub(super) fields: Vec<Field>,
}

/// Where a field of the shader's `Params` gets its value.
pub(super) enum Field {
    FirstWorkgroup,
    /// Of the tensor at this index of the shader's bindings.
    Strides(usize),
    Offset(usize),
    Given(String),
}

impl Runtime {
    pub(crate) fn pipeline(&self, shader: Shader) -> Result<Pipeline> {
        // Any submission needs the filler, and only planning may compile.
        self.filler()?;
        let is_watched = shader.appendix.has_loops && self.may_cut_loops();
        self.compiled(if is_watched { shader.buffer(LOOP_WATCH, true) } else { shader })
    }

    /// The shader that sets every word of a binding.
    pub(super) fn filler(&self) -> Result<Pipeline> {
        self.compiled(Shader::new("runtime/fill").buffer("filled", true))
    }

    fn compiled(&self, shader: Shader) -> Result<Pipeline> {
        if let Some(known) = lock(&self.shared.pipelines).get(&shader) {
            return Ok(known.clone());
        }
        let limit = self.limits().storage_buffers;
        if shader.bindings.len() > limit {
            let expected = format!("at most the device's {limit}");
            return Err(Error::limit("storage buffers", expected, shader.bindings.len()));
        }
        // The lock is not held meanwhile, so that other threads can plan what is already compiled.
        let Linked { mut source, params } = link(&shader.render()?, &shader.appendix.calls);
        if self.capabilities().compiles_uniforms_in {
            source = disguise_params(&source, &params);
        }
        source += &shader.appendix.text;
        let on_device = self.device.compile(&shader, &source)?;
        let fields = params.iter().map(|field| Field::declared(field, &shader)).collect();
        let compiled = Arc::new(Compiled { shader: shader.clone(), on_device, source, fields });
        Ok(lock(&self.shared.pipelines).entry(shader).or_insert(compiled).clone())
    }

    pub(crate) fn pipeline_count(&self) -> usize {
        lock(&self.shared.pipelines).len()
    }

    /// A unique name and the WGSL of each compiled shader.
    pub(crate) fn shaders(&self) -> Vec<(String, String)> {
        let describe = |pipeline: &Pipeline| (pipeline.shader.label(), pipeline.source.clone());
        let mut shaders: Vec<_> = lock(&self.shared.pipelines).values().map(describe).collect();
        shaders.sort();
        for (index, (name, _)) in shaders.iter_mut().enumerate() {
            *name = format!("{index:02}_{name}");
        }
        shaders
    }
}

impl Field {
    fn declared(declaration: &str, shader: &Shader) -> Self {
        let name = declaration.split(':').next().unwrap_or_default();
        let tensor = |suffix| {
            let tensor = name.strip_suffix(suffix)?;
            shader.bindings.iter().position(|binding| binding.name == tensor)
        };
        match (tensor("_strides"), tensor("_offset")) {
            (Some(binding), _) => Self::Strides(binding),
            (_, Some(binding)) => Self::Offset(binding),
            _ if name == "first_workgroup" => Self::FirstWorkgroup,
            _ => Self::Given(name.into()),
        }
    }
}

impl std::fmt::Debug for Compiled {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.shader.label())
    }
}
