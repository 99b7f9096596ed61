//! Attention: from a description and tensors to commands.

mod arrays;
mod backward;
mod housing;
mod inspect;
#[cfg(test)]
mod large_card_tests;
mod plan;
mod recent;
mod saved;
mod scheduled;
#[cfg(test)]
mod tests;

pub(crate) use backward::{BackwardCall, BackwardPlan};
pub(crate) use plan::{Plan, Reuse};
pub(super) use recent::Recent;
pub(crate) use saved::Saved;
