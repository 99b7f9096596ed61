//! Tests that need an adapter. Without one they fail.

mod application;
mod bad_input;
mod batches;
mod bindings;
#[cfg(feature = "cli")]
mod command;
mod custom;
mod custom_integers;
mod custom_loops;
mod custom_memory;
mod devices;
mod dominant_key;
mod drawn;
mod extremes;
#[cfg(feature = "case")]
#[path = "../files/mod.rs"]
mod files;
mod gradients;
mod grids;
mod inspection;
mod integers;
mod key_ranges;
mod layers;
mod lifecycle;
mod long;
#[cfg(feature = "case")]
mod matrix;
mod not_finite;
mod packed;
mod patterns;
mod pipeline_cache;
mod placed;
mod properties;
mod schemes;
mod selected;
mod shuffles;
mod skipping;
mod support;
mod timing;
#[cfg(feature = "case")]
mod vectors;
