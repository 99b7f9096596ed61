//! The library's own check of a device, and the device's peak speed.

use js_sys::Function;
use wasm_bindgen::prelude::{JsError, JsValue, wasm_bindgen};

use crate::Demo;

/// How one kernel did on one problem.
#[wasm_bindgen(getter_with_clone)]
pub struct Verdict {
    /// The kernel's family.
    pub kernel: String,
    /// What was computed.
    pub problem: String,
    /// The largest absolute difference from the reference, if there was a result.
    pub error: Option<f64>,
    /// What went wrong, if anything did.
    pub fault: Option<String>,
}

#[wasm_bindgen]
impl Demo {
    /// Runs every kernel against the reference, and reports each verdict at once.
    #[wasm_bindgen(js_name = checkKernels)]
    pub async fn check_kernels(
        &self,
        #[wasm_bindgen(unchecked_param_type = "(verdict: Verdict) => void")] report: Function,
    ) -> Result<(), JsError> {
        let checking = self.engine.check(|verdict| {
            let wgpu_attention::Verdict { kernel, problem, error, fault, .. } = verdict.clone();
            let verdict = Verdict { kernel: kernel.into(), problem, error, fault };
            drop(report.call1(&JsValue::NULL, &verdict.into()));
        });
        self.until_stopped(async { Ok(checking.await) }).await.map(drop)
    }

    /// The f32 operations a second of a kernel that only multiplies and adds.
    #[wasm_bindgen(js_name = peakFlops)]
    pub async fn peak_flops(&self) -> Result<f64, JsError> {
        self.until_stopped(self.engine.peak_flops()).await
    }
}
