//! Attention: from a description and tensors to commands.

mod arrays;
mod inspect;
mod plan;
mod scheduled;
#[cfg(test)]
mod tests;

pub(crate) use plan::{Plan, Reuse};
