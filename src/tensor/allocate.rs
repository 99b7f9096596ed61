//! Host arrays whose size comes from the caller, and so may not fit in memory.

use std::fmt::Display;

use ndarray::{Array, Dimension, IntoDimension};

use crate::error::{Error, Result};

/// The most entries in anything that has one for each (query, key) pair: 2²⁸, or 1 GiB of f32.
///
/// It bounds weights, masks as arrays, and the staged kernel. The fused kernel stores no pairs.
pub const MAX_STORED_PAIRS: usize = 1 << 28;

/// Refuses an array of more than [`MAX_STORED_PAIRS`] entries.
pub(crate) fn check_stored(what: &str, shape: &[usize]) -> Result<()> {
    let entries = shape.iter().fold(1_usize, |entries, &length| entries.saturating_mul(length));
    if entries > MAX_STORED_PAIRS {
        let expected = format!("at most {MAX_STORED_PAIRS} entries");
        return Err(Error::limit(what, expected, format!("{shape:?}")));
    }
    Ok(())
}

/// An empty vector with room for `count` values. Running out of memory is an error, not an abort.
pub(crate) fn reserved<T>(name: impl Display, count: u64) -> Result<Vec<T>> {
    let mut values = Vec::new();
    match usize::try_from(count).map(|count| values.try_reserve_exact(count)) {
        Ok(Ok(())) => Ok(values),
        _ => Err(Error::limit(name, "an array that fits in memory", format!("{count} values"))),
    }
}

/// Fills an array from `items` in row-major order.
pub(crate) fn collect_array<T, S: IntoDimension>(
    name: impl Display,
    shape: S,
    items: impl Iterator<Item = T>,
) -> Result<Array<T, S::Dim>> {
    let shape = shape.into_dimension();
    let length = shape.size_checked().unwrap_or(usize::MAX);
    let mut values = reserved(&name, length as u64)?;
    values.extend(items.take(length));
    Array::from_shape_vec(shape.clone(), values).map_err(|_| {
        Error::limit(name, "a shape that an array can have", format!("{:?}", shape.slice()))
    })
}
