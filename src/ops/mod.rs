//! Operations on tensors: attention, linear maps, rotation, merging and caches. Each is compiled
//! once, and then turns tensors into commands.

mod accumulator;
mod append;
mod attend;
mod cache;
mod context;
mod coverage;
mod linear;
mod linear_backward;
mod merge;
mod padding_filter;
mod pointwise;
mod relay;
mod rotation;
mod self_check;
mod weights;

pub(crate) use accumulator::Accumulator;
pub(crate) use attend::{BackwardCall, BackwardPlan, Plan, Reuse};
pub(crate) use cache::KvCache;
pub(crate) use context::Context;
pub use coverage::Coverage;
pub(crate) use linear::Linear;
pub(crate) use linear_backward::{LinearBackward, LinearGradients};
pub(crate) use merge::Merge;
pub(crate) use padding_filter::PaddingFilter;
pub(crate) use rotation::Rotation;
pub(crate) use weights::LinearWeights;
