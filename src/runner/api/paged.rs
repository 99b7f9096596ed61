//! The paged cache.

use super::{Engine, Recording, Tensor, Tensors};
use crate::error::Result;
use crate::ops;
use crate::ops::Sequence;
use crate::runtime::{Scratch, View};
use crate::spec::{CacheShape, Layouts, Paging};
use crate::tensor::Layout;

/// The keys and values of many sequences, for all layers of a model, in a pool of pages.
///
/// Each step [begins](Self::begin) a batch of new tokens. Every layer then appends it, through
/// [`LayerCall::paged`](super::LayerCall::paged) or [`append`](Self::append). Until the last one
/// has, other changes are refused.
///
/// The cache changes when work is *recorded*, so run each recording once, in order. A method that
/// returns an error has changed nothing. A full pool gives [`Error::Limit`](crate::Error::Limit).
#[derive(Debug)]
pub struct PagedCache {
    pub(super) cache: ops::PagedCache,
}

impl PagedCache {
    /// Allocates the pool, and compiles what its methods need. The keys of one layer must fit one
    /// binding, and so must its values.
    pub fn new(engine: &Engine, shape: CacheShape, paging: Paging) -> Result<Self> {
        ops::PagedCache::new(&engine.context, shape, paging).map(|cache| Self { cache })
    }

    /// Starts an empty sequence.
    pub fn add(&mut self) -> Result<Sequence> {
        self.cache.add()
    }

    /// Starts a copy of a sequence. The two share their pages until one of them writes.
    pub fn fork(&mut self, sequence: Sequence) -> Result<Sequence> {
        self.cache.fork(sequence)
    }

    /// Ends a sequence, and frees the pages that no other shares.
    pub fn remove(&mut self, sequence: Sequence) -> Result<()> {
        self.cache.remove(sequence)
    }

    /// Makes each `sequences[i]` a copy of what `sequences[parents[i]]` was, as beam search needs.
    pub fn reorder(&mut self, sequences: &[Sequence], parents: &[usize]) -> Result<()> {
        self.cache.reorder(sequences, parents)
    }

    /// Shortens a sequence to at most `length` tokens. A length whose window would need freed keys
    /// is refused.
    pub fn truncate(&mut self, sequence: Sequence, length: usize) -> Result<()> {
        self.cache.truncate(sequence, length)
    }

    /// Of the draft tokens from position `first_draft` on, keeps those whose indices among them
    /// `path` lists in ascending order. They move up to follow the earlier tokens.
    ///
    /// Keys are not rotated again, so give each draft the
    /// [position](super::LayerCall::positions) of its depth in the tree.
    pub fn keep_path(
        &mut self,
        sequence: Sequence,
        first_draft: usize,
        path: &[usize],
    ) -> Result<Recording> {
        let commands = self.cache.keep_path(sequence, first_draft, path)?;
        Ok(Recording::new(&self.cache.runtime, commands))
    }

    /// Makes room for so many new tokens of each of these sequences. The rows of the batch are
    /// those tokens, end to end in this order.
    pub fn begin(&mut self, counts: &[(Sequence, usize)]) -> Result<()> {
        self.cache.begin(counts)
    }

    /// Takes back the latest batch, unless something else has changed since. Do not submit its
    /// recordings afterwards. Pages that a window has freed stay free.
    pub fn abandon(&mut self) {
        self.cache.abandon();
    }

    /// Appends the batch's keys `[Hkv, rows, D]` and values `[Hkv, rows, Dv]` to one layer. They may
    /// have any float type and layout.
    pub fn append(&mut self, layer: usize, k: &Tensor, v: &Tensor) -> Result<Recording> {
        let commands = self.cache.append(layer, &k.view, &v.view)?;
        Ok(Recording::new(&self.cache.runtime, commands))
    }

    /// The inputs of attention from the batch's queries `[H, rows, D]` to a layer that has appended
    /// the batch. One plan serves every layer and step.
    pub fn inputs(&self, layer: usize, q: &Tensor) -> Result<Tensors> {
        Ok(self.cache.inputs(layer, &q.view)?.map(|_, view| Tensor::of(view.clone())))
    }

    /// The layouts of such inputs, to plan with at any time.
    pub fn layouts(&self, q: impl AsRef<Layout>) -> Result<Layouts> {
        let q = View::scratch(Scratch::UNBOUND, *q.as_ref());
        Ok(self.cache.planned_inputs(0, &q)?.map(|_, view| *view.layout()))
    }

    /// A sequence's keys and values in every layer, after all that has been submitted, as the bytes
    /// of a file. Natively this waits for the device on the calling thread.
    pub async fn save(&self, sequence: Sequence) -> Result<Vec<u8>> {
        self.cache.save(sequence).await
    }

    /// As [`save`](Self::save), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn save_blocking(&self, sequence: Sequence) -> Result<Vec<u8>> {
        pollster::block_on(self.save(sequence))
    }

    /// Starts a sequence from saved bytes. The recording fills its pages.
    ///
    /// A damaged file is refused, and so is one with other layers, heads, head sizes or element types.
    /// The page size may differ.
    pub fn load(&mut self, bytes: &[u8]) -> Result<(Sequence, Recording)> {
        let (sequence, commands) = self.cache.load(bytes)?;
        Ok((sequence, Recording::new(&self.cache.runtime, commands)))
    }

    /// The number of a sequence's tokens, with those of a batch that has begun and any freed ones.
    pub fn length(&self, sequence: Sequence) -> Result<usize> {
        self.cache.length(sequence)
    }

    /// The pages that no sequence has.
    pub fn free_pages(&self) -> usize {
        self.cache.free_pages()
    }

    /// The device memory of all layers' pools.
    pub fn bytes(&self) -> u64 {
        self.cache.bytes()
    }
}
