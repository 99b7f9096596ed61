//! The backward pass of layers.

mod adapters;
mod bad_input;
mod forms;
mod not_finite;
mod operations;
mod packed;
mod problem;
mod vectors;

use wgpu_attention::Projection::{
    self, Key, KeyGlobal, Output, Query, QueryGlobal, Value, ValueGlobal,
};

/// In the order of the host's numbers for them.
const PROJECTIONS: [Projection; 7] =
    [Query, Key, Value, Output, QueryGlobal, KeyGlobal, ValueGlobal];
