//! Tests that need an adapter. Without one they fail.

mod application;
mod bad_input;
mod batches;
mod custom;
mod custom_loops;
mod dominant_key;
mod drawn;
mod extremes;
mod gradients;
mod grids;
mod inspection;
mod layers;
#[cfg(feature = "case")]
mod matrix;
mod pipeline_cache;
mod placed;
mod properties;
mod schemes;
mod shuffles;
mod skipping;
mod support;
