//! Layers, and the operations around attention. Like the device side, it is compiled once for each
//! wgpu version, so it reaches wgpu and device types only through `super`.

mod append;
mod blocks;
mod cache;
mod call;
mod linear;
mod linear_kernels;
mod merge;
mod plan;
mod pointwise;
mod relay;
mod rotation;
mod steps;
mod weights;

pub use cache::KvCache;
pub use call::LayerCall;
pub use linear::Linear;
pub use merge::Merge;
pub use plan::LayerPlan;
pub use rotation::Rotation;
pub use weights::{LayerWeights, LinearWeights};

use super::{gpu, wgpu};
