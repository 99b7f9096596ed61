//! The reference, which judges the kernels, is itself right.

mod dropout;
mod forward;
mod gradients;
