//! The tensors of one call of a layer.

use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{Array, Array2, Array3, Axis};

use super::{KvCache, PagedCache, Runner, Tensor};
use crate::layer;
use crate::layer::CacheUse;
use crate::runtime::View;
use crate::spec::{Input, Lengths};

/// What one call of a layer reads and writes. `T` is `Tensor`, or `Layout` for planning.
///
/// | Keys and values come from | Call |
/// |---|---|
/// | the input | `new(x, y)` |
/// | earlier inputs and this one | `new(x, y).appending(&mut cache)` |
/// | the same, for packed tokens | `new(x, y).paged(&mut cache, layer)` |
/// | a memory | `new(x, y).memory(m)` |
/// | a memory that [was projected](super::LayerPlan::append) | `new(x, y).reading(&cache)` |
/// | the same, shared by beams | `new(x, y).reading_items(&cache, &items)` |
/// | the caller's own projections | `projected(q, k, v, attended)`, with or without a cache |
#[derive(Debug)]
#[must_use]
pub struct LayerCall<'a, T, R>(pub(super) layer::LayerCall<'a, T>, PhantomData<R>);

impl<'a, T: Clone, R: Runner> LayerCall<'a, T, R> {
    /// Self-attention from `input` to `output`, both `[B, L, width]`. They may be the same view.
    pub fn new(input: &T, output: &T) -> Self {
        Self(layer::LayerCall::new(input.clone(), output.clone()), PhantomData)
    }

    /// Starts from queries, keys and values that the caller has projected, each `[B, L, heads × size]`, and
    /// ends with the `attended` values in that form. The layer norms, rotates and attends.
    ///
    /// It is for adapters and quantised weights, and takes [`LayerWeights::without_projections`](super::LayerWeights::without_projections).
    /// With no cache, the keys may be more or fewer than the queries.
    pub fn projected(queries: &T, keys: &T, values: &T, attended: &T) -> Self {
        let mut call = Self::new(queries, attended);
        call.0.operands.projected = Some([keys.clone(), values.clone()]);
        call
    }

    /// Takes keys and values from `memory`, `[B, Lk, memory_width]`, in place of the input.
    pub fn memory(mut self, memory: &T) -> Self {
        self.0.operands.memory = Some(memory.clone());
        self
    }

    /// Appends this call's keys and values to a cache, and attends to all that it then holds.
    ///
    /// In self-attention, a query offset that puts the queries elsewhere than their own keys is
    /// refused.
    pub fn appending(self, cache: &'a mut KvCache<R>) -> Self {
        self.using(CacheUse::Append(&mut cache.0, None))
    }

    /// As [`appending`](Self::appending), for the [last](KvCache::append_last) `counts[b]` rows of
    /// each item. The output of the rows before them has no meaning.
    pub fn appending_last(self, cache: &'a mut KvCache<R>, counts: &'a [usize]) -> Self {
        self.using(CacheUse::Append(&mut cache.0, Some(counts)))
    }

    /// Appends the [batch](PagedCache::begin) of a paged cache to the layer of this index, and attends
    /// to each sequence's keys. The input and the output are `[tokens, width]`. Planning needs no batch.
    ///
    /// A memory, a query offset and global projections are refused.
    pub fn paged(self, cache: &'a mut PagedCache<R>, layer: usize) -> Self {
        self.using(CacheUse::Paged(&mut cache.0, layer))
    }

    /// Rotates each token of a [paged](Self::paged) batch to a position of the caller's choice, as a
    /// tree of draft tokens needs.
    ///
    /// All else goes by a token's place in the cache. So a tree is refused beside a position scheme,
    /// dropout or a custom function of distances, and where the pattern would name other keys at a
    /// draft's position than at its place.
    pub fn positions(mut self, positions: impl IntoIterator<Item = i64>) -> Self {
        let positions = Array::from_iter(positions).insert_axis(Axis(0)).insert_axis(Axis(0));
        (self.0.operands.positions, self.0.operands.has_drafts) = (Some(positions.into()), true);
        self
    }

    /// Rotates each token to a position of its own on each [axis](crate::Rotary::axes), as multimodal
    /// models do. `positions` is `[axes or 1, B or 1, L]`. All else, such as `causal`, still goes by a
    /// token's place. A memory is refused.
    pub fn rotary_positions(mut self, positions: impl Into<Arc<Array3<i64>>>) -> Self {
        (self.0.operands.positions, self.0.operands.has_drafts) = (Some(positions.into()), false);
        self
    }

    /// Attends to what a cache holds, and projects no keys or values.
    pub fn reading(self, cache: &'a KvCache<R>) -> Self {
        self.using(CacheUse::Read(&cache.0, None))
    }

    /// As [`reading`](Self::reading), where item `b` reads the cache's item `items[b]`. The beams of a
    /// search share one projected memory so. Plan with such a call.
    pub fn reading_items(self, cache: &'a KvCache<R>, items: &'a [usize]) -> Self {
        self.using(CacheUse::Read(&cache.0, Some(items)))
    }

    /// Adds an input of attention, such as a position table, a padding mask or a bias. With a cache,
    /// `Lk` is its capacity.
    pub fn with(mut self, input: Input, tensor: &T) -> Self {
        self.0.operands.extras.push((input, tensor.clone()));
        self
    }

    /// Says how many tokens each item has, in a batch that is padded at the end, as
    /// [`Lengths::padded`] does. The padded rows of the input
    /// may hold anything, and those of the output get the output projection's bias, or zeros.
    ///
    /// A call with a memory or a cache is refused.
    pub fn padded_lengths(mut self, lengths: impl IntoIterator<Item = usize>) -> Self {
        self.0.operands.batch.lengths = Lengths::padded(lengths);
        self
    }

    /// Says that the input holds sequences end to end, as [`Lengths::sequences`] does. Each is rotated
    /// from position 0. `key_starts` are the memory's, or else the same again. A cache is refused.
    pub fn sequences(
        mut self,
        query_starts: impl IntoIterator<Item = usize>,
        key_starts: impl IntoIterator<Item = usize>,
    ) -> Self {
        self.0.operands.batch.lengths = Lengths::sequences(query_starts, key_starts);
        self
    }

    /// Packs documents into one sequence, as [`Inputs::segment_ids`](crate::Inputs::segment_ids) does.
    pub fn segment_ids(mut self, ids: impl Into<Arc<Array2<i64>>>) -> Self {
        self.0.operands.batch.segment_ids = Some(ids.into());
        self
    }

    /// Marks the tokens of [`Pattern::global_mask`](crate::Pattern::global_mask), `[B or 1, Lk]`.
    pub fn global_mask(mut self, mask: impl Into<Arc<Array2<bool>>>) -> Self {
        self.0.operands.batch.global_mask = Some(mask.into());
        self
    }

    /// Chooses which weights [dropout](crate::Layer::dropout) drops. Give each layer and training
    /// step a seed of its own.
    pub fn dropout_seed(mut self, seed: u64) -> Self {
        self.0.operands.dropout_seed = Some(seed);
        self
    }

    /// Also writes the attention weights, f32 `[B, H, L, Lk]`, which takes the staged kernel.
    pub fn with_weights(mut self, weights: &T) -> Self {
        self.0.operands.weights = Some(weights.clone());
        self
    }

    fn using(self, cache: CacheUse<'a>) -> Self {
        Self(layer::LayerCall { cache, ..self.0 }, PhantomData)
    }
}

impl<'a, R: Runner> LayerCall<'a, Tensor<R>, R> {
    pub(super) fn into_views(self) -> layer::LayerCall<'a, View> {
        layer::LayerCall { operands: self.0.operands.map(Tensor::view), cache: self.0.cache }
    }
}
