//! Tests that need no adapter.

mod buckets;
#[cfg(feature = "case")]
mod case_assembly;
#[cfg(feature = "case")]
mod case_files;
#[cfg(feature = "case")]
mod case_integers;
#[cfg(feature = "case")]
#[path = "../files/mod.rs"]
mod files;
mod positions;
mod reference;
mod segments;
mod structure;
