//! What the package's JavaScript calls. On other targets than WebAssembly this crate is empty.
//!
//! That JavaScript checks the types of its arguments, and the library checks their values. Calls are
//! read as case files are, so nothing here knows a pattern or a scheme.
#![cfg(target_family = "wasm")]
#![allow(unreachable_pub, reason = "wasm-bindgen exports only what is `pub`")]

mod cache;
mod call;
mod engine;
mod plan;
mod tensor;
mod work;

use wgpu_attention::handles;
use wgpu_attention::web::Web;

type Tensor = handles::Tensor<Web>;
type Tensors = handles::Tensors<Web>;
type Recording = handles::Recording<Web>;
