//! The public types that take or give wgpu's own.

mod arrays;
mod backward;
mod cache;
mod engine;
mod layer;
mod layer_backward;
mod layer_call;
mod open;
mod operations;
mod paged;
mod plan;
mod recording;
mod survey;
mod tensor;
mod weights;

pub use backward::BackwardPlan;
pub use cache::KvCache;
pub use engine::Engine;
pub use layer::LayerPlan;
pub use layer_backward::LayerBackwardPlan;
pub use layer_call::LayerCall;
pub use operations::{Linear, Merge, Rotation};
pub use paged::PagedCache;
pub use plan::Plan;
pub use recording::{Recording, Slices};
pub use tensor::{Tensor, Tensors};
pub use weights::{LayerWeights, LinearWeights};

use super::device::{Handles, buffer_of, handle};
use super::encode::ForeignDispatch;
use super::{capabilities, wgpu};
use crate::kernels::{Kernel, Tiling};
