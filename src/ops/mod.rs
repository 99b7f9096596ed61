//! Operations on tensors: attention, selection, linear maps, rotation, norms, casts, merging and caches.
//! Each is compiled once, and then turns tensors into commands.

mod accumulator;
mod attend;
mod cache;
mod cast;
mod context;
mod coverage;
mod joint_linear;
mod linear;
mod linear_backward;
mod merge;
mod norm;
mod operation_backward;
mod padding_filter;
mod pointwise;
mod relay;
mod rotation;
mod select;
mod self_check;
mod store;
mod weights;

pub(crate) use accumulator::Accumulator;
pub(crate) use attend::{BackwardCall, BackwardPlan, Plan, Reuse, Saved};
pub use cache::Sequence;
pub(crate) use cache::{Append, KvCache, LayerShare, Mark, PagedCache, Pool, Provenance};
pub(crate) use cast::Cast;
pub(crate) use context::Context;
pub use coverage::Coverage;
pub(crate) use joint_linear::JointLinear;
pub(crate) use linear::Linear;
pub(crate) use linear_backward::{LinearBackward, LinearGradients};
pub(crate) use merge::Merge;
pub(crate) use norm::{NormBackward, NormWeight, RmsNorm};
pub(crate) use operation_backward::OperationBackward;
pub(crate) use padding_filter::PaddingFilter;
pub(crate) use relay::Writing;
pub(crate) use rotation::{Angles, Rotation};
pub(crate) use store::{Destination, Placement, Store};
pub(crate) use weights::{LinearWeights, parameter};
