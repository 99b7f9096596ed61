//! The types that hold something on a device, for any [`Runner`].
//!
//! Programs use them under their short names, such as `Engine`. Those at the crate's root are for
//! wgpu 31, and those in the module `wgpu30` for wgpu 30.

mod arrays;
mod backward;
mod cache;
mod engine;
mod layer;
mod layer_backward;
mod layer_call;
mod operation_backward;
mod operations;
mod paged;
mod plan;
mod recording;
mod select;
mod survey;
mod tensor;
mod weights;

use std::any::Any;
use std::fmt::Debug;

pub use backward::{BackwardPlan, Saved};
pub use cache::KvCache;
pub use engine::Engine;
pub use layer::LayerPlan;
pub use layer_backward::{LayerBackwardPlan, SavedLayer};
pub use layer_call::LayerCall;
pub use operation_backward::OperationBackward;
pub use operations::{Cast, Linear, Merge, RmsNorm, Rotation};
pub use paged::PagedCache;
pub use plan::Plan;
pub use recording::{Recording, Slices};
pub use tensor::{Tensor, Tensors};
pub use weights::{LayerWeights, LinearWeights};

/// A way to reach a device, such as one version of wgpu. The handles of two runners do not mix.
pub trait Runner: Clone + Debug + Send + Sync + 'static {
    /// What an application records commands into.
    type Encoder: Any;
}
