//! The device API on wgpu 30, for applications such as those on Bevy 0.20 or burn 0.22.
//!
//! Descriptions, layouts and errors are the ones at the crate's root.

use naga_30 as naga;
pub use wgpu_30 as wgpu;

#[cfg_attr(
    feature = "wgpu-31",
    expect(clippy::duplicate_mod, reason = "one source serves each wgpu version")
)]
#[path = "runner/mod.rs"]
mod runner;

pub use runner::*;

pub use crate::kernels::{Kernel, Tiling};

/// Whether this version's shader compiler can `bitcast` a word to two f16.
const CASTS_ACROSS_WIDTHS: bool = false;

/// Waits for all submitted work. This version has no way to do so that does not panic if the device
/// has been lost meanwhile.
#[cfg(not(target_family = "wasm"))]
fn wait(device: &wgpu::Device) -> Result<(), String> {
    let poll = std::panic::AssertUnwindSafe(|| device.poll(wgpu::PollType::wait_indefinitely()));
    let outcome = std::panic::catch_unwind(poll).map_err(|_| "waiting for it failed")?;
    outcome.map(drop).map_err(|error| error.to_string())
}
