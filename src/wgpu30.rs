//! The device API on wgpu 30, for applications such as those on Bevy 0.20 or burn 0.22.
//!
//! Descriptions, layouts and errors are the ones at the crate's root.

pub use wgpu_30 as wgpu;

#[cfg_attr(
    feature = "wgpu-31",
    expect(clippy::duplicate_mod, reason = "one source serves each wgpu version")
)]
#[path = "gpu/mod.rs"]
mod gpu;
#[cfg_attr(
    feature = "wgpu-31",
    expect(clippy::duplicate_mod, reason = "one source serves each wgpu version")
)]
#[path = "layer/mod.rs"]
mod layer;

pub use gpu::*;
pub use layer::*;
