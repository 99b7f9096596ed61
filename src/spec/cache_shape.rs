//! The sizes and the form of a key-value cache.

use super::{MAX_HEAD_SIZE, MAX_LENGTH, check_size};
use crate::error::{Error, Result};
use crate::tensor::{Element, Layout};

/// What a `KvCache` holds: keys `[batch, key_heads, capacity, head_size]`, and values likewise.
///
/// For a `PagedCache`, `batch` is the most sequences at once and `capacity` the longest sequence.
/// Neither takes memory there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct CacheShape {
    pub(crate) batch: usize,
    pub(crate) key_heads: usize,
    pub(crate) capacity: usize,
    pub(crate) head_size: usize,
    pub(crate) value_size: usize,
    /// Of the keys and of the values.
    pub(crate) elements: [Element; 2],
    pub(crate) is_ring: bool,
    /// Whether the values are the first columns of the keys.
    pub(crate) is_latent: bool,
}

impl CacheShape {
    /// An f32 cache that takes up to `capacity` keys for each batch item.
    pub fn new(batch: usize, key_heads: usize, capacity: usize, head_size: usize) -> Self {
        let (value_size, elements) = (head_size, [Element::F32; 2]);
        Self {
            batch,
            key_heads,
            capacity,
            head_size,
            value_size,
            elements,
            is_ring: false,
            is_latent: false,
        }
    }

    /// Gives values another size than keys.
    pub fn value_size(self, value_size: usize) -> Self {
        Self { value_size, ..self }
    }

    /// Makes each value the first `value_size` columns of its key, which are then stored once.
    /// DeepSeek's models decode so, with keys of 576 and values of 512.
    ///
    /// To append, pass the keys as the values too. Keys and values have one type, and no layer can
    /// use such a cache.
    pub fn latent(self, value_size: usize) -> Self {
        Self { value_size, is_latent: true, ..self }
    }

    /// Stores keys and values as f32, f16, bf16 or i8, whatever type they come in. With i8, each 32
    /// columns share a scale.
    pub fn element(self, element: Element) -> Self {
        Self { elements: [element; 2], ..self }
    }

    /// As [`element`](Self::element), with one type for keys and another for values.
    pub fn elements(self, keys: Element, values: Element) -> Self {
        Self { elements: [keys, values], ..self }
    }

    /// Keeps the last `capacity` keys of a stream of any length. An append of `n` tokens with a window
    /// of `left` earlier keys needs a capacity of `left + n`.
    pub fn ring(self, is_ring: bool) -> Self {
        Self { is_ring, ..self }
    }

    /// The columns that are stored for each value.
    pub(crate) fn stored_value_size(&self) -> usize {
        if self.is_latent { 0 } else { self.value_size }
    }

    /// The layouts in which the keys and the values are stored.
    pub(crate) fn layouts(&self) -> Result<[Layout; 2]> {
        let Self { batch, key_heads, capacity, head_size, value_size, elements, .. } = *self;
        check_size("batch", batch, MAX_LENGTH)?;
        check_size("key_heads", key_heads, MAX_LENGTH)?;
        check_size("capacity", capacity, MAX_LENGTH)?;
        check_size("head_size", head_size, MAX_HEAD_SIZE)?;
        check_size("value_size", value_size, MAX_HEAD_SIZE)?;
        if let Some(other) = elements.iter().find(|&&own| !own.is_float() && own != Element::I8) {
            let found = format!("{other} (a quantised cache is i8)");
            return Err(Error::element("the cache", "f32, f16 or bf16", found));
        }
        if self.is_latent && value_size > head_size {
            let expected = format!("at most the head size, {head_size}, in a latent cache");
            return Err(Error::value("value_size", expected, value_size));
        }
        if self.is_latent && elements[0] != elements[1] {
            let expected = format!("{}, as the keys are, in a latent cache", elements[0]);
            return Err(Error::element("the cache's values", expected, elements[1]));
        }
        Ok([(elements[0], head_size), (elements[1], self.stored_value_size())]
            .map(|(element, size)| Layout::new(element, [batch, key_heads, capacity, size])))
    }
}
