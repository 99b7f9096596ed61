//! Reads the tensors that JavaScript has checked.

use js_common::chosen;
use wasm_bindgen::prelude::wasm_bindgen;
use web_sys::GpuBuffer;
use wgpu_attention::{Element, Error, Layout, Mismatch, Result};

use crate::Tensor;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"import type { View } from "../src/tensors.js";"#;

#[wasm_bindgen]
extern "C" {
    /// A named tensor on the device, or only its layout.
    #[wasm_bindgen(typescript_type = "View")]
    pub type View;

    #[wasm_bindgen(method, getter)]
    pub(crate) fn name(this: &View) -> String;
    #[wasm_bindgen(method, getter)]
    fn buffer(this: &View) -> Option<GpuBuffer>;
    #[wasm_bindgen(method, getter, js_name = type)]
    fn element(this: &View) -> String;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &View) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn strides(this: &View) -> Option<Vec<usize>>;
    #[wasm_bindgen(method, getter)]
    fn offset(this: &View) -> usize;
}

pub(crate) fn element(argument: &str, name: &str) -> Result<Element> {
    use Element::{BF16, F16, F32, I8, I32, U8, U32};
    let all = [
        ("f32", F32),
        ("f16", F16),
        ("bf16", BF16),
        ("i32", I32),
        ("u32", U32),
        ("i8", I8),
        ("u8", U8),
    ];
    chosen(argument, name, &all)
}

impl View {
    pub(crate) fn layout(&self) -> Result<Layout> {
        let (name, shape) = (self.name(), self.shape());
        let element = element(&format!("{name}.type"), &self.element())?;
        let layout = match (&shape[..], self.strides().as_deref()) {
            (_, None) if shape.len() <= 4 => Layout::from_shape(element, &shape)?,
            (&[a], Some(&[p])) => Layout::strided(element, [a], [p]),
            (&[a, b], Some(&[p, q])) => Layout::strided(element, [a, b], [p, q]),
            (&[a, b, c], Some(&[p, q, r])) => Layout::strided(element, [a, b, c], [p, q, r]),
            (&[a, b, c, d], Some(&[p, q, r, s])) => {
                Layout::strided(element, [a, b, c, d], [p, q, r, s])
            }
            (_, strides) => {
                let found = format!("{shape:?} and {:?}", strides.unwrap_or_default());
                let expected = "at most four axes, and any strides for each of them";
                return Err(Error::Shape(Mismatch::new(name, expected, found)));
            }
        };
        Ok(layout.with_offset(self.offset()))
    }

    /// The library keeps bind groups for as long as their handles live, so this prefers a `known` one.
    pub(crate) fn tensor(&self, known: &[Tensor]) -> Result<Option<Tensor>> {
        let layout = self.layout()?;
        Ok(self.buffer().map(|buffer| match known.iter().find(|own| *own.gpu_buffer() == buffer) {
            Some(tensor) => tensor.with_layout(layout),
            None => Tensor::in_buffer(&buffer, layout),
        }))
    }
}
