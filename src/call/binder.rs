//! Says how a call's shaders reach its tensors.

use super::{Call, global_name};
use crate::runtime::{Shader, Storage};

/// What the text of a call's shaders depends on, beside its terms.
#[derive(Clone, Copy)]
pub(crate) struct Binder<'a> {
    pub(crate) call: &'a Call,
    /// Whether the shaders are for global rows that have inputs of their own.
    pub(crate) is_global: bool,
    /// Makes a shader a matrix product with about so many columns.
    pub(crate) product: &'a dyn Fn(Shader, usize) -> Shader,
}

impl Binder<'_> {
    /// A shader that includes `band/rows.wgsl`.
    pub(crate) fn on_band(template: &'static str) -> Shader {
        Shader::new(template).buffer("schedule", false)
    }

    /// The storage of a tensor, if the call has it, for a shader that takes four elements at a time.
    pub(crate) fn quads(&self, name: &'static str) -> Option<Storage> {
        self.call.layout(if self.is_global { global_name(name) } else { name }).map(Storage::quads)
    }

    /// The same for a shader that takes single elements.
    pub(crate) fn scalars(&self, name: &'static str) -> Option<Storage> {
        self.quads(name).map(|storage| Storage::scalars(storage.element))
    }
}
