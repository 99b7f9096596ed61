//! Layers: attention between projections, made of the operations.

mod backward;
mod call;
mod check;
mod description;
mod drafts;
mod gradients;
mod group;
mod names;
mod paged;
mod plan;
mod projections;
mod rows;
mod saved;
#[cfg(test)]
mod tests;
mod weights;

pub(crate) use backward::LayerBackwardPlan;
pub(crate) use call::{CacheUse, LayerCall};
pub use description::{GlobalForm, Layer, Projection};
pub use gradients::{GradientOf, LayerGradients};
pub use names::{Biases, WeightNames};
pub(crate) use plan::LayerPlan;
pub(crate) use saved::SavedLayer;
pub(crate) use weights::LayerWeights;
