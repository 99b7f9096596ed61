//! What the demo page calls. On other targets than WebAssembly this crate is empty.
#![cfg(target_family = "wasm")]

mod problem;

use problem::Problem;
use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use web_time::{Duration, Instant};
use wgpu_attention::case::{Case, Difference, default_tolerance};
use wgpu_attention::ndarray::{Axis, s};
use wgpu_attention::{
    Arrays, Attention, Coverage, Element, Engine, Kernel, Layout, Outputs, Tiling, reference,
};

/// The reference runs on the page's own thread, so it gets about this many rows.
const CHECKED_ROWS: usize = 64;
/// Long enough to hide the round trip to the browser's GPU process.
const LEAST_TIMED: Duration = Duration::from_millis(100);

/// An engine on the browser's adapter.
#[wasm_bindgen]
pub struct Demo {
    engine: Engine,
}

/// What the page shows of one call.
#[wasm_bindgen(getter_with_clone)]
pub struct Outcome {
    /// The first head's weights, row by row.
    pub weights: Vec<f32>,
    /// The share of all pairs that are visible.
    pub density: f64,
    /// The call's time.
    pub milliseconds: f64,
    /// The time with every key visible.
    #[wasm_bindgen(js_name = denseMilliseconds)]
    pub dense_milliseconds: f64,
    /// The largest absolute difference from the reference, over the checked rows.
    pub error: f64,
    /// Whether that is within the tolerance.
    pub matches: bool,
}

#[wasm_bindgen]
impl Demo {
    /// Opens the adapter with WebGPU's default limits.
    pub async fn open() -> Result<Demo, JsError> {
        console_error_panic_hook::set_once();
        Ok(Self { engine: Engine::open_portable().await? })
    }

    /// Runs, times and checks a call. The names are the values of the page's options.
    pub async fn run(
        &self,
        pattern: &str,
        position: &str,
        length: usize,
    ) -> Result<Outcome, JsError> {
        let Problem { attention, dense, arrays } = Problem::new(pattern, position, length)?;
        let rows: Vec<_> = (0..length).step_by(length / CHECKED_ROWS + 1).collect();
        let output = self.engine.attend(&attention, &arrays).await?.output.select(Axis(2), &rows);
        let expected = reference::attend_rows(&attention, &arrays, &rows)?.output;
        let difference =
            Difference::between(output.view(), expected.view(), default_tolerance(Element::F32));
        let weights = self.engine.attend_with_weights(&attention, &arrays).await?.weights;
        let weights = weights.ok_or_else(|| JsError::new("no weights came back"))?;
        Ok(Outcome {
            weights: weights.slice(s![0, 0, .., ..]).iter().copied().collect(),
            density: 1.0 - Coverage::new(&attention, length, length)?.sparsity(),
            milliseconds: self.milliseconds(&attention, &arrays).await?,
            dense_milliseconds: self.milliseconds(&dense, &arrays).await?,
            error: difference.error(),
            matches: difference.matches(),
        })
    }

    /// Runs a case file in the GPU tiling, and fails unless it gives the expected output and gradients.
    #[wasm_bindgen(js_name = checkCase)]
    pub async fn check_case(&self, file: Vec<u8>, is_staged: bool) -> Result<(), JsError> {
        let case = Case::from_bytes(&file)?;
        let kernel = if is_staged { Kernel::Staged } else { Kernel::Fused };
        let engine = self.engine.with_kernel(kernel).with_tiling(Tiling::Gpu);
        let output = engine.attend(case.attention(), case.arrays()).await?.output;
        check(case.difference(output.view()))?;
        let Some(given) = case.output_gradients() else { return Ok(()) };
        let wanted = case.arrays().differentiable();
        let found = engine.gradients(case.attention(), case.arrays(), given, &wanted).await?;
        found
            .iter()
            .try_for_each(|(input, found)| check(case.gradient_difference(input, found.view())))
    }

    /// The time of one call whose inputs are on the device, from a submission of many.
    async fn milliseconds(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
    ) -> Result<f64, JsError> {
        let inputs = self.engine.upload_all(arrays)?;
        let layout = Layout::new(Element::F32, attention.shape(&inputs)?.output());
        let outputs = Outputs::new(self.engine.allocate(layout)?);
        let plan = self.engine.plan(attention, &inputs, &outputs)?;
        let (mut recording, mut calls) = (plan.recording(&inputs, &outputs)?, 1);
        // The first submission waits for the browser to compile.
        self.engine.submit(&recording).await?;
        loop {
            let start = Instant::now();
            self.engine.submit(&recording).await?;
            let elapsed = start.elapsed();
            if elapsed >= LEAST_TIMED {
                return Ok(1e3 * elapsed.as_secs_f64() / f64::from(calls));
            }
            (recording, calls) = (recording.clone().then(recording), 2 * calls);
        }
    }
}

fn check(difference: Option<Difference>) -> Result<(), JsError> {
    match difference {
        Some(difference) if difference.matches() => Ok(()),
        Some(difference) => Err(JsError::new(&difference.to_string())),
        None => Err(JsError::new("the case expects no such result")),
    }
}
