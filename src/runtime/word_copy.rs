//! Copies tensors of 32-bit integers bit for bit.

use super::sum::parts_of;
use super::{
    Commands, LaunchGrid, Named, Params, Pipeline, Resource, Runtime, Shader, Storage, View,
};
use crate::error::Result;
use crate::tensor::Element;

pub(crate) struct WordCopy {
    pipeline: Pipeline,
    tensor_bytes: u64,
}

impl WordCopy {
    /// Once it has been compiled, this only looks it up.
    pub(crate) fn new(runtime: &Runtime) -> Result<Self> {
        let words = Storage::scalars(Element::U32);
        let shader = Shader::new("runtime/word_copy").reads("input", words).writes("output", words);
        Ok(Self {
            pipeline: runtime.pipeline(shader)?,
            tensor_bytes: runtime.limits().tensor_bytes(),
        })
    }

    /// Between tensors of one shape, in different buffers. Both have elements of four bytes.
    pub(crate) fn copy(
        &self,
        commands: &mut Commands,
        source: &View,
        (name, target): Named<'_>,
    ) -> Result<()> {
        let views = [source, target]
            .map(|view| view.with_layout(view.layout().reinterpreted(Element::U32)));
        parts_of(views.each_ref(), self.tensor_bytes, None).try_for_each(|[source, target]| {
            let dims = target.layout().dims();
            let params = Params::default().with("shape", dims);
            commands.dispatch(&self.pipeline, &params, LaunchGrid::of_quads(dims), |binding| {
                Resource::tensor(name, if binding == "input" { &source } else { &target }.clone())
            })
        })
    }
}
