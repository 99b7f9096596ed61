#![cfg_attr(feature = "wgpu-31", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "wgpu-31"),
    doc = "Dense and sparse transformer attention as WGSL compute shaders, on any wgpu device."
)]
#![cfg_attr(
    not(any(feature = "wgpu-31", feature = "wgpu-30")),
    allow(dead_code, unused_imports, reason = "much of the crate serves only wgpu's runner")
)]

// Each module uses only those above it.
mod error;

mod tensor;

mod runtime;
mod spec;

mod schedule;

mod call;

mod terms;

#[cfg(feature = "case")]
pub mod case;
mod kernels;
pub mod reference;

mod ops;

mod layer;
mod survey;

pub mod handles;

#[cfg(all(doctest, feature = "wgpu-31"))]
mod manual;
#[cfg(all(feature = "web", target_family = "wasm"))]
pub mod web;
#[cfg(feature = "wgpu-30")]
pub mod wgpu30;
#[cfg(feature = "wgpu-31")]
mod wgpu31;

pub use error::{Error, Mismatch, Result};
pub use kernels::{Kernel, Tiling};
pub use layer::{Biases, GlobalForm, GradientOf, Layer, LayerGradients, Projection, WeightNames};
pub use ops::{Coverage, Sequence};
pub use spec::{
    Arrays, Attended, Attention, CacheShape, Custom, Gradients, Input, Inputs, Inspection, Layouts,
    Lengths, MAX_HEAD_SIZE, MAX_LENGTH, MAX_SELECTED, OperationGradients, OperationTensor,
    OutputGradients, Outputs, Paging, Pattern, Position, Rotary, Scores, Shape, WantedGradients,
    position,
};
pub use survey::{Profile, Verdict};
pub use tensor::{Checkpoint, Element, HostTensor, Layout, MAX_STORED_PAIRS};
#[cfg(feature = "wgpu-31")]
pub use wgpu31::*;
pub use {half, ndarray};
