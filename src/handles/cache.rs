//! The key-value cache.

use std::marker::PhantomData;

use super::{Engine, Recording, Runner, Tensor, Tensors};
use crate::error::Result;
use crate::ops;
use crate::spec::CacheShape;

/// Keys and values on the device, with a length for each batch item on the host.
///
/// Lengths change when an append is *recorded*, so that attention over the new keys can be recorded
/// next. The recording is encoded once, after all earlier ones. If it is dropped instead, the append
/// is taken back. If the encoder is dropped, the items give NaN until they are
/// [truncated](Self::truncate) to their earlier lengths. A method that returns an error has changed nothing.
#[derive(Debug)]
pub struct KvCache<R>(pub(super) ops::KvCache, PhantomData<R>);

impl<R: Runner> KvCache<R> {
    /// Allocates an empty cache, and compiles what appending needs.
    pub fn new(engine: &Engine<R>, shape: CacheShape) -> Result<Self> {
        Ok(Self(ops::KvCache::new(&engine.0, shape)?, PhantomData))
    }

    /// Appends keys `[B, Hkv, L, D]` and values `[B, Hkv, L, Dv]`, of any float type and layout.
    /// Passing the capacity is an error, except in a ring.
    pub fn append(&mut self, k: &Tensor<R>, v: &Tensor<R>) -> Result<Recording<R>> {
        self.append_last(k, v, &[k.layout().dims()[2]])
    }

    /// Appends only the last `counts[b]` rows of item `b`: for prompts of different lengths, padded
    /// at the start, and for items that have ended. The last rows are the ones whose queries stand at
    /// the new keys' positions.
    pub fn append_last(
        &mut self,
        k: &Tensor<R>,
        v: &Tensor<R>,
        counts: &[usize],
    ) -> Result<Recording<R>> {
        let commands = self.0.append_last(&k.0, &v.0, counts)?;
        Ok(Recording::new(self.0.runtime(), commands))
    }

    /// Shortens each item to at most `lengths[b]` keys. One length can serve all items.
    ///
    /// In a ring, the keys that the removed ones overwrote stay lost. So to take back `n` tokens under
    /// a window of `left`, give it a capacity of `left + n`.
    pub fn truncate(&mut self, lengths: &[u64]) -> Result<()> {
        self.0.truncate(lengths)
    }

    /// Empties every item. It needs no work on the device.
    pub fn reset(&mut self) {
        self.0.reset();
    }

    /// The inputs of attention from `q` to the filled part, with no copy. One plan serves every step.
    /// They are refused once a later append has been encoded.
    pub fn inputs(&self, q: &Tensor<R>) -> Tensors<R> {
        Tensors::of(&self.0.inputs(&q.0))
    }

    /// As [`inputs`](Self::inputs), where item `b` of `q` reads the cache's item `items[b]`. The beams of
    /// a search share one memory so, with no copy. It needs a plan of its own, and a ring is refused.
    pub fn inputs_for(&self, q: &Tensor<R>, items: &[usize]) -> Result<Tensors<R>> {
        Ok(Tensors::of(&self.0.inputs_for(&q.0, items)?))
    }

    /// The number of keys that each item has had. In a ring, that includes overwritten ones.
    pub fn lengths(&self) -> Vec<u64> {
        self.0.lengths()
    }

    /// The number of slots for each item.
    pub fn capacity(&self) -> usize {
        self.0.shape().capacity
    }

    /// The device memory of the keys, the values and any scales.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}
