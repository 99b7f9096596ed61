//! What `tune` and the kit's benchmarks share: large problems, timed and checked on a few rows.

mod problem;
mod storage;
mod trial;

pub(crate) use problem::{Inputs, Kind, Problem, Sizes};
pub(crate) use trial::Trial;
