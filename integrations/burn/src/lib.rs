//! [wgpu-attention](wgpu_attention) on burn's tensors, with autodiff.
//!
//! [`open`] a device, and then call [`attend`] or use the module [`MultiHeadAttention`]. The shaders
//! read and write burn's own buffers, so nothing is copied through the host.

mod attend;
mod autodiff;
mod device;
mod fusion;
mod module;
mod operand;
mod passes;
mod seed;
mod sharing;

pub use attend::attend;
pub use device::{adopt, allow_matrices, engine, open};
pub use module::{MhaInput, MhaOutput, MultiHeadAttention};
pub use operand::Operand;
pub use wgpu_attention;

/// Runs the manual's example as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/integrations.md")]
struct Manual;
