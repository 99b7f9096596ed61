//! Tests that need an adapter. Without one they fail.

mod application;
mod bad_input;
mod drawn;
mod extremes;
mod inspection;
mod layers;
mod pipeline_cache;
mod placed;
mod properties;
mod shuffles;
mod support;
