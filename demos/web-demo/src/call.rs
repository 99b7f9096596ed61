//! A call that the page has described.

use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use wgpu_attention::Coverage;
use wgpu_attention::case::Case;

/// Attention with its inputs.
#[wasm_bindgen]
pub struct Call {
    pub(crate) case: Case,
}

#[wasm_bindgen]
impl Call {
    /// Reads a case file.
    #[wasm_bindgen(constructor)]
    pub fn new(file: &[u8]) -> Result<Call, JsError> {
        Ok(Self { case: Case::from_bytes(file)? })
    }

    /// For the first head, row by row: 1 where the pattern shows a pair, and 0 where it hides it.
    pub fn visible(&self) -> Result<Vec<u8>, JsError> {
        let layouts = self.case.arrays().layouts()?;
        let mask = Coverage::of(self.case.attention(), &layouts)?.mask(0, 0)?;
        Ok(mask.into_iter().map(u8::from).collect())
    }
}
