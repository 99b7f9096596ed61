//! Recorded work, and how work that takes time reaches JavaScript.

use futures_util::future::{Either, select};
use js_sys::{Function, Promise};
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::{JsValue, wasm_bindgen};
use wasm_bindgen_futures::future_to_promise;
use web_sys::GpuCommandEncoder;
use wgpu_attention::web::Web;
use wgpu_attention::{Result, handles};

use crate::Recording;
use crate::engine::Engine;
use crate::failure::{Failure, Outcome};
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

/// The work owns all that it needs, so JavaScript may free any object meanwhile.
pub(crate) fn promise<T: Into<JsValue>>(
    work: impl Future<Output = Result<T>> + 'static,
) -> Promise {
    future_to_promise(async {
        work.await.map(Into::into).map_err(|error| Failure::from(error).into())
    })
}

/// The same, for work that is dropped when `stop` rejects.
pub(crate) fn until<T: Into<JsValue>>(
    stop: Promise,
    work: impl Future<Output = Result<T>> + 'static,
) -> Promise {
    future_to_promise(async {
        match select(stop.into_future(), Box::pin(work)).await {
            Either::Left((stopped, _)) => stopped,
            Either::Right((done, _)) => {
                done.map(Into::into).map_err(|error| Failure::from(error).into())
            }
        }
    })
}
