//! The device API on wgpu 31, which stands at the crate's root.

#[path = "runner/mod.rs"]
mod runner;

use ::naga;
pub use runner::*;

/// Whether this version's shader compiler can `bitcast` a word to two f16.
const CASTS_ACROSS_WIDTHS: bool = true;
pub use wgpu;

/// Waits for all submitted work. wgpu's own `poll` panics if the device has been lost meanwhile.
#[cfg(not(target_family = "wasm"))]
fn wait(device: &wgpu::Device) -> Result<(), String> {
    let outcome = match device.as_core() {
        Some(core) => {
            core.poll(wgpu::wgt::PollType::wait_indefinitely()).map_err(|error| error.to_string())
        }
        None => device.poll(wgpu::PollType::wait_indefinitely()).map_err(|error| error.to_string()),
    };
    outcome.map(drop)
}
