//! Case files, in both passes.

use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use wgpu_attention::Kernel;
use wgpu_attention::case::Case;

use super::matching;
use crate::Checks;

#[wasm_bindgen]
impl Checks {
    /// Runs a case file, and fails unless it gives the expected output and
    /// gradients. Returns the number of gradients.
    #[wasm_bindgen(js_name = checkCase)]
    pub async fn check_case(&self, file: Vec<u8>, is_staged: bool) -> Result<usize, JsError> {
        let case = Case::from_bytes(&file)?;
        let kernel = if is_staged { Kernel::Staged } else { Kernel::Fused };
        let engine = self.engine.with_kernel(kernel);
        let output = engine.attend(case.attention(), case.arrays()).await?.output;
        matching("output", case.difference(output.view()))?;
        let Some(given) = case.output_gradients() else { return Ok(0) };
        let wanted = case.arrays().differentiable();
        let gradients = engine.gradients(case.attention(), case.arrays(), given, &wanted).await?;
        for (input, gradient) in gradients.iter() {
            let difference = case.gradient_difference(input, gradient.view());
            matching(&format!("gradient of {input}"), difference)?;
        }
        Ok(gradients.iter().count())
    }
}
