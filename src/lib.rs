//! Dense and sparse transformer attention as WGSL compute shaders, on any wgpu device.

mod allocate;
mod attention;
#[cfg(feature = "case")]
pub mod case;
mod check;
mod element;
mod error;
mod host_tensor;
mod inputs;
mod layout;
mod outputs;
mod pattern;
pub mod position;
pub mod reference;
mod shape;

pub use attention::Attention;
pub use element::Element;
pub use error::{Error, Mismatch, Result};
pub use host_tensor::HostTensor;
pub use inputs::{Arrays, Input, Inputs, Layouts};
pub use layout::Layout;
pub use outputs::{Attended, Outputs};
pub use pattern::Pattern;
pub use position::Position;
pub use shape::{MAX_HEAD_SIZE, MAX_LENGTH, MAX_STORED_PAIRS, Shape};
pub use {half, ndarray};
