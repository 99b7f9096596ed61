//! Compiles shader variants, once each.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::disguise::disguise_params;
use super::link::{Linked, link};
use super::{LOOP_WATCH, Runtime, Shader, lock};
use crate::error::{Error, Result};

/// Of the pipelines with the application's own WGSL, the most that are kept while nothing uses them.
/// There is no end to those, whereas the crate's own variants are few.
const MOST_IDLE: usize = 64;

#[derive(Default)]
pub(super) struct PipelineCache {
    pipelines: HashMap<Shader, Pipeline>,
    /// Those with the application's own WGSL, oldest first.
    appended: VecDeque<Shader>,
}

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
        if let Some(known) = lock(&self.shared.pipelines).pipelines.get(&shader) {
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
        let (kept, dropped) = lock(&self.shared.pipelines).insert(compiled);
        dropped.iter().for_each(|pipeline| self.drop_groups_of(pipeline));
        Ok(kept)
    }

    pub(crate) fn pipeline_count(&self) -> usize {
        lock(&self.shared.pipelines).pipelines.len()
    }

    /// A unique name and the WGSL of each compiled shader.
    pub(crate) fn shaders(&self) -> Vec<(String, String)> {
        let describe = |pipeline: &Pipeline| (pipeline.shader.label(), pipeline.source.clone());
        let mut shaders: Vec<_> =
            lock(&self.shared.pipelines).pipelines.values().map(describe).collect();
        shaders.sort();
        for (index, (name, _)) in shaders.iter_mut().enumerate() {
            *name = format!("{index:02}_{name}");
        }
        shaders
    }
}

impl PipelineCache {
    /// Returns the pipeline, or its equal from another thread, and the idle ones that made room for it.
    fn insert(&mut self, new: Pipeline) -> (Pipeline, Vec<Pipeline>) {
        let Self { pipelines, appended } = self;
        let kept = pipelines.entry(new.shader.clone()).or_insert(new.clone()).clone();
        if !Arc::ptr_eq(&kept, &new) || new.shader.appendix.text.is_empty() {
            return (kept, Vec::new());
        }
        appended.push_back(new.shader.clone());
        let is_idle = |shader: &&Shader| Arc::strong_count(&pipelines[*shader]) == 1;
        let surplus =
            Vec::from_iter(appended.iter().rev().filter(is_idle).skip(MOST_IDLE).cloned());
        appended.retain(|shader| !surplus.contains(shader));
        (kept, surplus.iter().filter_map(|shader| pipelines.remove(shader)).collect())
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
