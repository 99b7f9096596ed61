//! Runs the test vectors as a Rust application would in a browser, through wgpu. On other targets than
//! WebAssembly this crate is empty.
#![cfg(target_family = "wasm")]

mod cases;
mod layers;
mod paged;

use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use wgpu_attention::case::Difference;
use wgpu_attention::{Engine, Tiling};

/// An engine on the browser's adapter, in the GPU tiling.
#[wasm_bindgen]
pub struct Checks {
    engine: Engine,
}

#[wasm_bindgen]
impl Checks {
    /// Opens the adapter with WebGPU's default limits.
    pub async fn open() -> Result<Checks, JsError> {
        console_error_panic_hook::set_once();
        Ok(Self { engine: Engine::open_portable().await?.with_tiling(Tiling::Gpu) })
    }
}

/// The error, if it is one that matches.
fn matching(what: &str, difference: Option<Difference>) -> Result<f64, JsError> {
    match difference {
        Some(difference) if difference.matches() => Ok(difference.error()),
        Some(difference) => Err(JsError::new(&format!("{what}: {difference}"))),
        None => Err(JsError::new(&format!("the file expects no {what}"))),
    }
}
