//! The paged cache.

use std::marker::PhantomData;

use super::{Engine, Recording, Runner, Tensor, Tensors};
use crate::error::Result;
use crate::ops;
use crate::ops::Sequence;
use crate::runtime::{Scratch, View};
use crate::spec::{CacheShape, Layouts, Paging};
use crate::tensor::Layout;

/// The keys and values of many sequences, for all layers of a model, in a pool of pages.
///
/// Each step [begins](Self::begin) a batch of new tokens. Every layer then appends it, through
/// [`LayerCall::paged`](super::LayerCall::paged) or [`append`](Self::append).
///
/// The cache changes when work is *recorded*. Each recording is encoded once, after all earlier ones.
/// If one is dropped instead, its batch is taken back. If the encoder is dropped, the batch's sequences
/// give NaN until they are [truncated](Self::truncate) to their earlier lengths. A method that returns
/// an error has changed no sequence. A full pool gives [`Error::Limit`](crate::Error::Limit).
#[derive(Debug)]
pub struct PagedCache<R>(pub(super) ops::PagedCache, PhantomData<R>);

impl<R: Runner> PagedCache<R> {
    /// Allocates the pool, and compiles what its methods need. The keys of one layer must fit one
    /// binding, and so must its values.
    pub fn new(engine: &Engine<R>, shape: CacheShape, paging: Paging) -> Result<Self> {
        ops::PagedCache::new(&engine.0, shape, paging).map(|cache| Self(cache, PhantomData))
    }

    /// Starts an empty sequence.
    pub fn add(&mut self) -> Result<Sequence> {
        self.0.add()
    }

    /// Starts a copy of a sequence. The two share their pages until one of them writes.
    pub fn fork(&mut self, sequence: Sequence) -> Result<Sequence> {
        self.0.fork(sequence)
    }

    /// Ends a sequence, and frees the pages that no other shares.
    pub fn remove(&mut self, sequence: Sequence) -> Result<()> {
        self.0.remove(sequence)
    }

    /// Makes each `sequences[i]` a copy of what `sequences[parents[i]]` was, as beam search needs.
    pub fn reorder(&mut self, sequences: &[Sequence], parents: &[usize]) -> Result<()> {
        self.0.reorder(sequences, parents)
    }

    /// Shortens a sequence to at most `length` tokens. A length whose window would need freed keys
    /// is refused: see [`Paging::drafts`].
    pub fn truncate(&mut self, sequence: Sequence, length: usize) -> Result<()> {
        self.0.truncate(sequence, length)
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
    ) -> Result<Recording<R>> {
        let commands = self.0.keep_path(sequence, first_draft, path)?;
        Ok(Recording::new(self.0.runtime(), commands))
    }

    /// Makes room for so many new tokens of each of these sequences. The rows of the batch are
    /// those tokens, end to end in this order.
    ///
    /// Even if it fails, this ends the batch before. If no layer encoded that one, it is taken back. If
    /// only some did, its sequences are refused until they are truncated.
    pub fn begin(&mut self, counts: &[(Sequence, usize)]) -> Result<()> {
        self.0.begin(counts)
    }

    /// Appends the batch's keys `[Hkv, rows, D]` and values `[Hkv, rows, Dv]` to one layer. They may
    /// have any float type and layout.
    pub fn append(&mut self, layer: usize, k: &Tensor<R>, v: &Tensor<R>) -> Result<Recording<R>> {
        let commands = self.0.append(layer, &k.0, &v.0)?;
        Ok(Recording::new(self.0.runtime(), commands))
    }

    /// The inputs of attention from the batch's queries `[H, rows, D]` to a layer that has appended
    /// the batch. One plan serves every layer and step. They are refused once a later batch has been
    /// encoded.
    pub fn inputs(&self, layer: usize, q: &Tensor<R>) -> Result<Tensors<R>> {
        Ok(Tensors::of(&self.0.inputs(layer, &q.0)?))
    }

    /// The layouts of such inputs, to plan with at any time.
    pub fn layouts(&self, q: impl AsRef<Layout>) -> Result<Layouts> {
        let q = View::scratch(Scratch::UNBOUND, *q.as_ref());
        Ok(self.0.planned_inputs(0, &q)?.map(|_, view| *view.layout()))
    }

    /// A sequence's keys and values in every layer, after all that has been submitted, as the bytes
    /// of a file. A sequence with a step that has not been submitted is refused.
    ///
    /// Natively this waits for the device on the calling thread.
    pub async fn save(&self, sequence: Sequence) -> Result<Vec<u8>> {
        self.0.save(sequence).await
    }

    /// As [`save`](Self::save), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn save_blocking(&self, sequence: Sequence) -> Result<Vec<u8>> {
        pollster::block_on(self.save(sequence))
    }

    /// Starts a sequence from saved bytes. The recording fills its pages, and without it the sequence
    /// is refused.
    ///
    /// A damaged file is refused, and so is one with other layers, heads, head sizes or element types.
    /// The page size may differ. A layer refuses the sequence if it was saved under another rotary
    /// setting, norm or checkpoint.
    pub fn load(&mut self, bytes: &[u8]) -> Result<(Sequence, Recording<R>)> {
        let (sequence, commands) = self.0.load(bytes)?;
        Ok((sequence, Recording::new(self.0.runtime(), commands)))
    }

    /// The number of a sequence's tokens, with those of a batch that has begun and any freed ones.
    pub fn length(&self, sequence: Sequence) -> Result<usize> {
        self.0.length(sequence)
    }

    /// The pages that no sequence has.
    pub fn free_pages(&self) -> usize {
        self.0.free_pages()
    }

    /// The device memory of all layers' pools.
    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}
