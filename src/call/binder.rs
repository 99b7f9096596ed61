//! Says how a call's shaders reach its tensors.

use super::{Call, TABLES, global_name};
use crate::runtime::{Shader, Storage};
use crate::spec::Input;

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

    /// Gives a shader `k` or `v`, and all that the key map needs to read it.
    pub(crate) fn stored(
        &self,
        shader: Shader,
        name: &'static str,
        storage: Option<Storage>,
    ) -> Shader {
        let (call, mut shader) = (self.call, shader.reads(name, storage));
        let (scales, flag) = if name == "k" {
            (Input::KScales, "k_is_scaled")
        } else {
            (Input::VScales, "v_is_scaled")
        };
        let copies_scales = call.has(scales) && call.has(Call::CROWDING);
        if call.has(scales) {
            shader = shader
                .define(flag, true)
                .reads(scales.name(), self.scalars(scales.name()).filter(|_| !copies_scales));
        }
        if let Some(page_size) = call.shape.page_size {
            shader = shader
                .define("page_size", page_size)
                .define("pages_are_copied", call.has(Input::PageTable));
        }
        if (copies_scales || call.has(Input::PageTable)) && !shader.binds(TABLES) {
            shader = shader.buffer(TABLES, false);
        }
        shader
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
