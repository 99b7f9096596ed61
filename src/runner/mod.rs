//! The only code that names wgpu. It is compiled once for each version of wgpu, so it reaches wgpu
//! and its own items only through `super`.
//!
//! [`Runner`](device::Runner) is the crate's `Device`. The types of `api` are handles that pass
//! each call on to the rest of the crate.

mod api;
mod capabilities;
mod compile;
mod device;
mod encode;
mod staging;
mod submit;

pub use api::*;

#[cfg(not(target_family = "wasm"))]
use super::wait;
use super::{naga, wgpu};

/// The rest of the crate is `Send` everywhere. A browser's objects are not, but stay on one thread.
#[cfg(target_family = "wasm")]
use send_wrapper::SendWrapper as Portable;
#[cfg(not(target_family = "wasm"))]
use std::boxed::Box as Portable;
