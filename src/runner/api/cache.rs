//! The key-value cache.

use super::{Engine, Recording, Tensor, Tensors};
use crate::error::Result;
use crate::ops;
use crate::spec::CacheShape;

/// Keys and values on the device, with a length for each batch item on the host.
///
/// Lengths change when an append is *recorded*, so that attention over the new keys can be recorded
/// next. Run each append's recording once, in order. If one is never submitted, call
/// [`restore`](Self::restore). A method that returns an error has changed nothing.
#[derive(Debug)]
pub struct KvCache {
    pub(super) cache: ops::KvCache,
    keys: Tensor,
    values: Tensor,
}

impl KvCache {
    /// Allocates an empty cache, and compiles what appending needs.
    pub fn new(engine: &Engine, shape: CacheShape) -> Result<Self> {
        let cache = ops::KvCache::new(&engine.context, shape)?;
        Ok(Self {
            keys: Tensor::of(cache.pool.keys.clone()),
            values: Tensor::of(cache.pool.values.clone()),
            cache,
        })
    }

    /// Appends keys `[B, Hkv, L, D]` and values `[B, Hkv, L, Dv]`, of any float type and layout.
    /// Passing the capacity is an error, except in a ring.
    pub fn append(&mut self, k: &Tensor, v: &Tensor) -> Result<Recording> {
        self.append_last(k, v, &[k.layout().dims()[2]])
    }

    /// Appends only the last `counts[b]` rows of item `b`: for prompts of different lengths, padded
    /// at the start, and for items that have ended. The last rows are the ones whose queries stand at
    /// the new keys' positions.
    pub fn append_last(&mut self, k: &Tensor, v: &Tensor, counts: &[usize]) -> Result<Recording> {
        let commands = self.cache.append_last(&k.view, &v.view, counts)?;
        Ok(Recording::new(&self.cache.runtime, commands))
    }

    /// Shortens each item to at most `lengths[b]` keys. One length can serve all items.
    ///
    /// An item that has gone round a ring can only be emptied, since the keys that would be its last
    /// have been overwritten.
    pub fn truncate(&mut self, lengths: &[u64]) -> Result<()> {
        self.cache.truncate(lengths)
    }

    /// Empties every item. It needs no work on the device.
    pub fn reset(&mut self) {
        self.cache.lengths.fill(0);
    }

    /// Sets the lengths to what the device really holds: the [`lengths`](Self::lengths) from before
    /// appends that were never submitted, or those of keys that the application wrote itself.
    pub fn restore(&mut self, lengths: &[u64]) -> Result<()> {
        self.cache.restore(lengths)
    }

    /// The inputs of attention from `q` to the filled part, with no copy. One plan serves every step.
    pub fn inputs(&self, q: &Tensor) -> Tensors {
        self.cache.inputs(&q.view).map(|_, view| Tensor::of(view.clone()))
    }

    /// The number of keys that each item has had. In a ring, that includes overwritten ones.
    pub fn lengths(&self) -> &[u64] {
        &self.cache.lengths
    }

    /// The number of slots for each item.
    pub fn capacity(&self) -> usize {
        self.cache.shape.capacity
    }

    /// The device memory of the keys, the values and any scales.
    pub fn bytes(&self) -> u64 {
        self.cache.pool.bytes()
    }

    /// All key slots, `[B, Hkv, capacity, D]`. Key `j` is in slot `j % capacity`. The scales of 8-bit
    /// ones are among the [`inputs`](Self::inputs).
    pub fn keys(&self) -> &Tensor {
        &self.keys
    }

    /// All value slots, `[B, Hkv, capacity, Dv]`.
    pub fn values(&self) -> &Tensor {
        &self.values
    }
}
