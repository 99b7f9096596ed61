//! Hands work that takes time to JavaScript.

use std::pin::Pin;

use futures_util::future::{FutureExt, select};
use js_sys::Promise;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::future_to_promise;
use wgpu_attention::Result;

use crate::failure::Failure;

/// The work owns all that it needs, so JavaScript may free any object meanwhile.
pub fn promise<T: Into<JsValue> + 'static>(
    work: impl Future<Output = Result<T>> + 'static,
) -> Promise {
    started(Box::pin(settled(work)))
}

/// The same, for work that is dropped when `stop` rejects.
pub fn until<T: Into<JsValue> + 'static>(
    stop: Promise,
    work: impl Future<Output = Result<T>> + 'static,
) -> Promise {
    started(Box::pin(
        select(stop.into_future(), Box::pin(settled(work))).map(|first| first.factor_first().0),
    ))
}

fn settled<T: Into<JsValue> + 'static>(
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<JsValue, JsValue>> {
    work.map(|outcome| outcome.map(Into::into).map_err(|error| Failure::from(error).into()))
}

/// It is not generic, so that the module has its code once.
fn started(work: Pin<Box<dyn Future<Output = Result<JsValue, JsValue>>>>) -> Promise {
    future_to_promise(work)
}
