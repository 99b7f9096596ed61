//! Checks a tensor's shape against the one that is expected.

use std::fmt::{self, Display};

use super::Layout;
use crate::error::{Error, Result};

/// The lengths that one axis may have.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Exactly(usize),
    OrOne(usize),
}

impl Display for Extent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exactly(length) | Self::OrOne(length @ 1) => write!(formatter, "{length}"),
            Self::OrOne(length) => write!(formatter, "{length} or 1"),
        }
    }
}

/// Compares shapes from their last axes. Leading axes that either side lacks count as 1.
pub(crate) fn check_shape(name: impl Display, found: &[usize], expected: &[Extent]) -> Result<()> {
    if fits(found, expected) {
        return Ok(());
    }
    let fits_swapped = |first: usize, second: usize| {
        let mut swapped = found.to_vec();
        swapped.swap(first, second);
        fits(&swapped, expected)
    };
    // A file may list any number of axes, but no tensor has use for more than four.
    let axes = found.len().min(4);
    let is_transposed = (0..axes).any(|first| (0..first).any(|second| fits_swapped(first, second)));
    let hint = if is_transposed { " (transposed?)" } else { "" };
    let expected: Vec<_> = expected.iter().map(Extent::to_string).collect();
    Err(Error::shape(name, format!("[{}]", expected.join(", ")), format!("{found:?}{hint}")))
}

fn fits(found: &[usize], expected: &[Extent]) -> bool {
    (1..=found.len().max(expected.len())).all(|back| {
        let length = found.len().checked_sub(back).map_or(1, |axis| found[axis]);
        match expected.len().checked_sub(back).map(|axis| expected[axis]) {
            Some(Extent::Exactly(wanted)) => length == wanted,
            Some(Extent::OrOne(wanted)) => length == wanted || length == 1,
            None => length == 1,
        }
    })
}

/// Checks that a tensor holds floats, in this shape. Leading axes of length 1 make no difference.
pub(crate) fn check_floats(name: impl Display, layout: &Layout, shape: &[usize]) -> Result<()> {
    layout.element().check_float(&name)?;
    let expected: Vec<_> = shape.iter().copied().map(Extent::Exactly).collect();
    check_shape(name, layout.shape(), &expected)
}

/// The shape of a tensor with another length on its last axis.
pub(crate) fn with_columns(layout: &Layout, columns: usize) -> Vec<usize> {
    let rows = layout.shape().split_last().map_or(&[][..], |(_, rows)| rows);
    [rows, &[columns]].concat()
}

/// One value for each batch item, from as many values or from one for all.
pub(crate) fn each_item<T: Copy>(
    name: &str,
    values: &[T],
    batch: usize,
) -> Result<impl Fn(usize) -> T> {
    check_shape(name, &[values.len()], &[Extent::OrOne(batch)])?;
    Ok(|item: usize| values[item % values.len()])
}
