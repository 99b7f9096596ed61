//! The only code that names wgpu. It is compiled once for each version of wgpu, so it reaches wgpu
//! and its own items only through `super`.
//!
//! [`OwnDevice`](device::OwnDevice) is the crate's `Device`.

mod capabilities;
mod compile;
mod device;
mod encode;
mod names;
mod native;
mod open;
mod staging;
mod submit;

pub use names::*;

#[cfg(not(target_family = "wasm"))]
use super::wait;
use super::{CASTS_ACROSS_WIDTHS, naga, wgpu};

/// The rest of the crate is `Send` everywhere. A browser's objects are not, but stay on one thread.
#[cfg(target_family = "wasm")]
use send_wrapper::SendWrapper as Portable;
#[cfg(not(target_family = "wasm"))]
use std::boxed::Box as Portable;
