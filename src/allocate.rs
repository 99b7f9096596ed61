//! Host arrays whose size comes from the caller, and so may not fit in memory.

use std::fmt::Display;

use ndarray::{Array, Dimension, IntoDimension};

use crate::{Error, Result};

/// Fills an array from `items` in row-major order. Running out of memory is an error, not an abort.
pub(crate) fn collect_array<T, S: IntoDimension>(
    name: impl Display,
    shape: S,
    items: impl Iterator<Item = T>,
) -> Result<Array<T, S::Dim>> {
    let shape = shape.into_dimension();
    let too_large =
        || Error::limit(&name, "an array that fits in memory", format!("{:?}", shape.slice()));
    let length = shape.size_checked().ok_or_else(too_large)?;
    let mut values = Vec::new();
    values.try_reserve_exact(length).map_err(|_| too_large())?;
    values.extend(items.take(length));
    Array::from_shape_vec(shape.clone(), values).map_err(|_| too_large())
}
