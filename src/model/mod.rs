//! Describes a model's layers, caches and weights as plain data, for any wgpu version.

mod cache_shape;
mod checkpoint;
mod layer;
mod names;
mod rotary;

pub use cache_shape::CacheShape;
pub use checkpoint::Checkpoint;
pub use layer::{GlobalForm, Layer, Projection};
pub use names::WeightNames;
pub use rotary::Rotary;

use crate::{Error, Result};

fn check_size(name: &str, size: usize, most: usize) -> Result<()> {
    match size {
        0 => Err(Error::value(name, "at least 1", size)),
        _ if size > most => Err(Error::limit(name, format!("at most {most}"), size)),
        _ => Ok(()),
    }
}
