//! What the demo page and its tests call. On other targets than WebAssembly this crate is empty.
//!
//! The page describes each call as a case file, so nothing here knows a pattern or a scheme.
#![cfg(target_family = "wasm")]

mod call;
mod checks;
mod measure;
mod survey;

use std::cell::Cell;

use futures_util::future::{AbortHandle, abortable};
use js_sys::Function;
use send_wrapper::SendWrapper;
use wasm_bindgen::prelude::{JsError, JsValue, wasm_bindgen};
use wgpu_attention::{Element, Engine, Layout};

/// In multiply-adds. The default would keep a software adapter from stopping for many seconds, and
/// much less would add to the times.
const SOFTWARE_SLICE: u64 = 1 << 28;

/// An engine on the browser's adapter. It takes one piece of work at a time.
#[wasm_bindgen]
pub struct Demo {
    engine: Engine,
    running: Cell<Option<AbortHandle>>,
}

#[wasm_bindgen]
impl Demo {
    /// Opens the adapter with WebGPU's default limits. `progress` gets the share of each submission
    /// that is done.
    pub async fn open(
        #[wasm_bindgen(unchecked_param_type = "(share: number) => void")] progress: Function,
    ) -> Result<Demo, JsError> {
        console_error_panic_hook::set_once();
        let progress = SendWrapper::new(progress);
        let engine = Engine::open_portable()
            .await?
            .with_progress(move |share| drop(progress.call1(&JsValue::NULL, &share.into())));
        let mut demo = Self { engine, running: Cell::default() };
        if demo.is_software() {
            demo.engine = demo.engine.with_slice_budget(SOFTWARE_SLICE);
        }
        Ok(demo)
    }

    /// Whether the adapter runs on the CPU.
    #[wasm_bindgen(getter, js_name = isSoftware)]
    pub fn is_software(&self) -> bool {
        self.engine.device().adapter_info().device_type == wgpu::DeviceType::Cpu
    }

    /// Makes the method that is running fail at once. The device still ends the slice that it has.
    pub fn stop(&self) {
        if let Some(running) = self.running.take() {
            running.abort();
        }
    }

    /// Waits for what stopped work has left on the device, and fails if the device is lost.
    pub async fn settle(&self) -> Result<(), JsError> {
        let number = self.engine.allocate(Layout::new(Element::F32, [1]))?;
        Ok(self.engine.download(&number).await.map(drop)?)
    }

    async fn until_stopped<T>(
        &self,
        work: impl Future<Output = wgpu_attention::Result<T>>,
    ) -> Result<T, JsError> {
        let (work, handle) = abortable(work);
        self.running.set(Some(handle));
        Ok(work.await??)
    }
}
