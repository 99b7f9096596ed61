//! Compares outputs and gradients with the same attention in burn's own operations.

mod formula;
mod matrices;
mod module;
mod ordering;
mod refusals;
mod support;
mod terms;
#[cfg(feature = "gpu-tiling")]
mod tiling;
mod views;
