//! The weights, the error and the time of a call.

use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use web_time::{Duration, Instant};
use wgpu_attention::case::{Case, Difference};
use wgpu_attention::ndarray::Axis;
use wgpu_attention::{Kernel, Layout, Outputs, reference};

use crate::Demo;
use crate::call::Call;

/// Long enough to hide the round trip to the browser's GPU process.
const LEAST_TIMED: Duration = Duration::from_millis(100);

/// How far an output is from the one that it was compared with.
#[wasm_bindgen]
pub struct Comparison {
    /// The largest absolute difference.
    pub error: f64,
    /// The largest that still matches.
    pub allowed: f64,
    /// Whether the two match.
    pub matches: bool,
}

impl From<Difference> for Comparison {
    fn from(found: Difference) -> Self {
        Self { error: found.error(), allowed: found.allowed(), matches: found.matches() }
    }
}

#[wasm_bindgen]
impl Demo {
    /// The weights, head by head and row by row.
    pub async fn weights(&self, call: &Call) -> Result<Vec<f32>, JsError> {
        let work = self.engine.attend_with_weights(call.case.attention(), call.case.arrays());
        let weights = self.until_stopped(work).await?.weights;
        Ok(weights.ok_or_else(|| JsError::new("no weights came back"))?.into_iter().collect())
    }

    /// Compares these rows of the output with the CPU reference.
    #[wasm_bindgen(js_name = compareWithReference)]
    pub async fn compare_with_reference(
        &self,
        call: &Call,
        rows: Vec<usize>,
    ) -> Result<Comparison, JsError> {
        let (attention, arrays) = (call.case.attention(), call.case.arrays());
        let output = self.until_stopped(self.engine.attend(attention, arrays)).await?.output;
        let expected = reference::attend_rows(attention, arrays, &rows)?.output;
        let output = output.select(Axis(2), &rows);
        Ok(Difference::between(output.view(), expected.view(), call.case.tolerance()).into())
    }

    /// Compares the fused kernel with the staged one, for WGSL that the reference cannot run.
    #[wasm_bindgen(js_name = compareKernels)]
    pub async fn compare_kernels(&self, call: &Call) -> Result<Comparison, JsError> {
        let attend = async |kernel| {
            let engine = self.engine.with_kernel(kernel);
            engine.attend(call.case.attention(), call.case.arrays()).await
        };
        let both = async { Ok((attend(Kernel::Fused).await?, attend(Kernel::Staged).await?)) };
        let (fused, staged) = self.until_stopped(both).await?;
        let tolerance = call.case.tolerance();
        Ok(Difference::between(fused.output.view(), staged.output.view(), tolerance).into())
    }

    /// The time of one call whose inputs are on the device, from a submission of many.
    pub async fn milliseconds(&self, call: &Call) -> Result<f64, JsError> {
        Ok(1e3 * self.until_stopped(self.time(&call.case)).await?.as_secs_f64())
    }

    async fn time(&self, case: &Case) -> wgpu_attention::Result<Duration> {
        let inputs = self.engine.upload_all(case.arrays())?;
        let layout = Layout::new(case.element(), case.shape().output());
        let outputs = Outputs::new(self.engine.allocate(layout)?);
        let plan = self.engine.plan(case.attention(), &inputs, &outputs)?;
        let (mut recording, mut calls) = (plan.recording(&inputs, &outputs)?, 1);
        // The first submission waits for the browser to compile.
        self.engine.submit(&recording).await?;
        loop {
            let start = Instant::now();
            self.engine.submit(&recording).await?;
            let elapsed = start.elapsed();
            if elapsed >= LEAST_TIMED {
                return Ok(elapsed / calls);
            }
            (recording, calls) = (recording.clone().then(recording), 2 * calls);
        }
    }
}
