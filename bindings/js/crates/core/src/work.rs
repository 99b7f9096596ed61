//! Work that has been recorded, and is then encoded or submitted.

use js_common::{Outcome, until};
use js_sys::{Function, Promise};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::{JsValue, wasm_bindgen};
use web_sys::GpuCommandEncoder;
use wgpu_attention::handles;
use wgpu_attention::web::Web;

use crate::Recording;
use crate::engine::Engine;
use crate::plan::Saved;

/// A recording. Freeing one that has not run takes back what it appends to a cache.
#[wasm_bindgen]
pub struct Work {
    recording: Recording,
    saved: Option<handles::Saved<Web>>,
}

#[wasm_bindgen]
impl Work {
    /// What a forward pass with statistics keeps for its backward pass.
    pub fn saved(&self) -> Option<Saved> {
        self.saved.clone().map(Saved)
    }

    /// Adds it to the page's encoder.
    pub fn encode(
        self,
        #[wasm_bindgen(unchecked_param_type = "GPUCommandEncoder")] mut encoder: GpuCommandEncoder,
    ) -> Outcome {
        Ok(self.recording.encode(&mut encoder)?)
    }

    /// Submits it in slices, until it is done or `stop` rejects.
    pub fn submit(self, engine: &Engine, stop: Promise, progress: Function) -> Promise {
        let progress = SendWrapper::new(progress);
        let engine = engine
            .own
            .with_progress(move |share| drop(progress.call1(&JsValue::NULL, &share.into())));
        until(
            stop,
            async move { engine.submit(&self.recording).await.map(|()| JsValue::UNDEFINED) },
        )
    }
}

impl Work {
    pub(crate) fn new(recording: Recording, saved: Option<handles::Saved<Web>>) -> Self {
        Self { recording, saved }
    }
}
