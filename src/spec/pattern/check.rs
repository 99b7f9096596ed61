//! Checks a pattern's parts against a call's shape.

use super::{Part, Pattern};
use crate::error::{Error, Result};
use crate::spec::{Filled, Shape};
use crate::tensor::{Extent, check_shape};

impl Pattern {
    pub(crate) fn check(&self, shape: &Shape, filled: &Filled) -> Result<()> {
        self.parts.iter().try_for_each(|part| part.check(self, shape, filled))
    }
}

impl Part {
    fn check(&self, pattern: &Pattern, shape: &Shape, filled: &Filled) -> Result<()> {
        use Extent::{Exactly, OrOne};
        let &Shape { batch, heads, queries, keys, .. } = shape;
        let check_token = |token: Option<usize>| match token {
            Some(token) if token >= keys => {
                Err(Error::value("global token", format!("a position below {keys}"), token))
            }
            _ => Ok(()),
        };
        match self {
            Self::Window { dilation: 0, .. } => Err(Error::value("dilation", "at least 1", 0)),
            Self::BlockWindow { size: 0, .. }
            | Self::Blocks { size: 0, .. }
            | Self::Random { block: 0, .. } => Err(Error::value("block size", "at least 1", 0)),
            Self::Grid(grid) => {
                filled.key_counts(keys).into_iter().try_for_each(|keys| grid.check(keys))
            }
            Self::Keys(range) if range.start > range.end => Err(Error::value(
                "keys",
                "a range that does not end before it starts",
                format!("{range:?}"),
            )),
            Self::Global(tokens) => check_token(tokens.iter().copied().max()),
            Self::LeadingGlobal(count) => check_token(count.checked_sub(1)),
            Self::Blocks { size, counts } => {
                let [rows, columns] = [queries, keys].map(|length| Exactly(length.div_ceil(*size)));
                check_shape("block_mask", counts.shape(), &[OrOne(heads), rows, columns])
            }
            Self::Mask(mask) => {
                check_shape("mask", mask.shape(), &[batch, heads, queries, keys].map(OrOne))
            }
            Self::Selected(selected) => selected.check(pattern),
            Self::Full
            | Self::GlobalMask
            | Self::Window { .. }
            | Self::BlockWindow { .. }
            | Self::Keys(_)
            | Self::Random { .. }
            | Self::Predicate(_) => Ok(()),
        }
    }
}
