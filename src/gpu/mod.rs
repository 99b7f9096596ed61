//! The device side. It is compiled once for each wgpu version, so it reaches wgpu and its own items
//! only through `super`.

mod arrays;
mod band_steps;
mod call;
mod engine;
mod errors;
mod inspect;
mod kernels;
mod measure;
mod open;
mod pipeline;
mod plan;
mod recording;
mod scratch;
mod slices;
mod tensor;
mod transfer;

pub use engine::{Engine, Kernel, Tiling};
pub use plan::Plan;
pub use recording::Recording;
pub use slices::Slices;
pub use tensor::{Tensor, Tensors};

// What layers build their own operations from.
pub(crate) use band_steps::pieces;
pub(crate) use pipeline::Pipeline;
pub(crate) use recording::{Grid, Resource};
pub(crate) use scratch::ScratchKind;
pub(crate) use tensor::check_buffers;
pub(crate) use transfer::TENSOR_USAGES;

use super::wgpu;
