//! Runs the repository's test vectors for the browser tests. The page calls none of this.

mod cases;
mod layers;
mod paged;

use wasm_bindgen::JsError;
use wgpu_attention::case::Difference;

/// The error, if it is one that matches.
fn matching(what: &str, difference: Option<Difference>) -> Result<f64, JsError> {
    match difference {
        Some(difference) if difference.matches() => Ok(difference.error()),
        Some(difference) => Err(JsError::new(&format!("{what}: {difference}"))),
        None => Err(JsError::new(&format!("the file expects no {what}"))),
    }
}
