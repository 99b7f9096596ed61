#![cfg_attr(feature = "wgpu-31", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "wgpu-31"),
    doc = "Dense and sparse transformer attention as WGSL compute shaders, on any wgpu device."
)]
#![cfg_attr(
    not(any(feature = "wgpu-31", feature = "wgpu-30")),
    expect(dead_code, unused_imports, reason = "much of the crate serves only the device side")
)]

mod allocate;
mod attention;
#[cfg(feature = "case")]
pub mod case;
mod check;
mod coverage;
mod element;
mod error;
#[cfg(feature = "wgpu-31")]
mod gpu;
mod host_tensor;
mod inputs;
mod inspection;
#[cfg(feature = "wgpu-31")]
mod layer;
mod layout;
#[cfg(all(doctest, feature = "wgpu-31"))]
mod manual;
mod model;
mod outputs;
mod overlap;
mod pattern;
mod plan;
pub mod position;
pub mod reference;
mod shader;
mod shape;
#[cfg(feature = "wgpu-30")]
pub mod wgpu30;

pub use attention::Attention;
pub use coverage::Coverage;
pub use element::Element;
pub use error::{Error, Mismatch, Result};
#[cfg(feature = "wgpu-31")]
pub use gpu::*;
pub use host_tensor::HostTensor;
pub use inputs::{Arrays, Input, Inputs, Layouts};
pub use inspection::Inspection;
#[cfg(feature = "wgpu-31")]
pub use layer::*;
pub use layout::Layout;
pub use model::{CacheShape, Checkpoint, GlobalForm, Layer, Projection, Rotary, WeightNames};
pub use outputs::{Attended, Outputs};
pub use pattern::Pattern;
pub use position::Position;
pub use shape::{MAX_HEAD_SIZE, MAX_LENGTH, MAX_STORED_PAIRS, Shape};
#[cfg(feature = "wgpu-31")]
pub use wgpu;
pub use {half, ndarray};
