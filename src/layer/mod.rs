//! Layers: attention between projections, made of the operations.

mod call;
mod description;
mod names;
mod plan;
mod projections;
mod weights;

pub(crate) use call::{CacheUse, LayerCall};
pub use description::{GlobalForm, Layer, Projection};
pub use names::WeightNames;
pub(crate) use plan::LayerPlan;
pub(crate) use weights::LayerWeights;
