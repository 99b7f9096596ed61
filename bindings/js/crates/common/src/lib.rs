//! Errors and promises for JavaScript. On other targets than WebAssembly this crate is empty.
#![cfg(target_family = "wasm")]

mod failure;
mod promise;

pub use failure::{Failure, Outcome, chosen, presence};
pub use promise::{promise, until};
