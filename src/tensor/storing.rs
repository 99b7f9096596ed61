//! Reads weights that a checkpoint keeps in another order than PyTorch's `nn.Linear` does.
//!
//! They are put in order on the host, since kernels read whole rows fastest.

use std::borrow::Cow;
use std::ops::Range;

use super::{Checkpoint, Layout, reserved};
use crate::error::Result;

/// How a weight `[outputs, inputs]` and its bias `[outputs]` are stored.
#[derive(Debug, Default)]
pub(crate) struct Storing {
    pub(crate) is_transposed: bool,
    /// Every stored row once, in the order wanted, unless they are in that order.
    pub(crate) rows: Option<Vec<Range<usize>>>,
}

impl Storing {
    /// As [`Checkpoint::tensor`], for the weight or the bias that has `shape` once it is in order.
    pub(crate) fn read<'a>(
        &self,
        checkpoint: &Checkpoint<'a>,
        name: &str,
        shape: &[usize],
    ) -> Result<(Layout, Cow<'a, [u8]>)> {
        if !self.is_transposed && self.rows.is_none() {
            return checkpoint.tensor(name, shape);
        }
        let mut stored_shape = shape.to_vec();
        if self.is_transposed {
            stored_shape.reverse();
        }
        let (layout, stored) = checkpoint.tensor(name, &stored_shape)?;
        let (size, rows) = (layout.element().size(), shape[0]);
        let columns = shape.get(1).copied().unwrap_or(1);
        let all = 0..rows;
        let order = self.rows.as_deref().unwrap_or(std::slice::from_ref(&all));
        let mut bytes = reserved(name, stored.len() as u64)?;
        for row in order.iter().cloned().flatten() {
            if self.is_transposed {
                for column in 0..columns {
                    bytes.extend_from_slice(&stored[(column * rows + row) * size..][..size]);
                }
            } else {
                bytes.extend_from_slice(&stored[row * columns * size..][..columns * size]);
            }
        }
        bytes.resize(stored.len(), 0);
        Ok((Layout::from_shape(layout.element(), shape)?, bytes.into()))
    }
}
