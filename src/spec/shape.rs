//! The sizes of a call, and the crate's limits on them.

use crate::error::{Error, Result};
use crate::tensor::check_stored;

/// The largest head size, for keys and for values.
pub const MAX_HEAD_SIZE: usize = 1024;

/// The most queries or keys in a call, and the largest query offset either way: 2²⁹.
///
/// Every distance then fits the 32-bit integers of shaders.
pub const MAX_LENGTH: usize = 1 << 29;

/// The sizes of a call, as [`Attention::shape`](crate::Attention::shape) finds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Shape {
    /// `B`, the batch items.
    pub batch: usize,
    /// `H`, the query heads.
    pub heads: usize,
    /// `Hkv`, the key and value heads. It divides `H`.
    pub key_heads: usize,
    /// `Lq`, the query rows. In a packed batch, those of all items together.
    pub queries: usize,
    /// `Lk`, the keys, or the capacity of a cache.
    pub keys: usize,
    /// `D`, the size of a query or key.
    pub head_size: usize,
    /// `Dv`, the size of a value.
    pub value_size: usize,
    pub(crate) is_packed: bool,
    pub(crate) page_size: Option<usize>,
}

impl Shape {
    /// `[B, H, Lq, Dv]`. Here and below, a packed batch has 1 in place of `B`.
    pub fn output(&self) -> [usize; 4] {
        [self.row_items(), self.heads, self.queries, self.value_size]
    }

    /// `[B, H, Lq]`.
    pub fn lse(&self) -> [usize; 3] {
        [self.row_items(), self.heads, self.queries]
    }

    /// `[B, H, Lq, 2]`.
    pub fn statistics(&self) -> [usize; 4] {
        [self.row_items(), self.heads, self.queries, 2]
    }

    /// `[B, H, Lq, Lk]`, or an error if that is more than [`MAX_STORED_PAIRS`](crate::MAX_STORED_PAIRS).
    pub fn weights(&self) -> Result<[usize; 4]> {
        let shape = [self.row_items(), self.heads, self.queries, self.keys];
        check_stored("stored scores or weights", &shape)?;
        Ok(shape)
    }

    /// The batch axis of the tensors that go by row.
    pub(crate) fn row_items(&self) -> usize {
        if self.is_packed { 1 } else { self.batch }
    }

    pub(crate) fn default_scale(&self) -> f32 {
        (self.head_size as f64).powf(-0.5) as f32
    }

    /// The query heads that read one key head.
    pub(crate) fn group(&self) -> usize {
        self.heads / self.key_heads
    }
}

/// Refuses a size of 0, or one past `most`.
pub(crate) fn check_size(name: &str, size: usize, most: usize) -> Result<()> {
    match size {
        0 => Err(Error::value(name, "at least 1", size)),
        _ if size > most => Err(Error::limit(name, format!("at most {most}"), size)),
        _ => Ok(()),
    }
}
