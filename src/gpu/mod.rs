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

use super::wgpu;
