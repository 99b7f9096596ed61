//! The tensors of one call of a layer.

use super::KvCache;
use crate::Input;

/// What one call of a layer reads and writes. `T` is `Tensor`, or `Layout` for planning.
///
/// | Keys and values come from | Call |
/// |---|---|
/// | the input | `new(x, y)` |
/// | earlier inputs and this one | `new(x, y).appending(&mut cache)` |
/// | a memory | `new(x, y).memory(m)` |
/// | a memory that [was projected](super::LayerPlan::append) | `new(x, y).reading(&cache)` |
#[derive(Debug)]
#[must_use]
pub struct LayerCall<'a, T> {
    pub(super) operands: Operands<T>,
    pub(super) cache: CacheUse<'a>,
}

#[derive(Debug)]
pub(super) struct Operands<T> {
    pub(super) input: T,
    pub(super) output: T,
    pub(super) memory: Option<T>,
    pub(super) weights: Option<T>,
    pub(super) extras: Vec<(Input, T)>,
}

#[derive(Debug)]
pub(super) enum CacheUse<'a> {
    None,
    Read(&'a KvCache),
    /// With the rows that each item takes, if not all.
    Append(&'a mut KvCache, Option<&'a [usize]>),
}

impl<'a, T: Clone> LayerCall<'a, T> {
    /// Self-attention from `input` to `output`, both `[B, L, width]`. They may be the same view.
    pub fn new(input: &T, output: &T) -> Self {
        let (input, output) = (input.clone(), output.clone());
        let operands = Operands { input, output, memory: None, weights: None, extras: Vec::new() };
        Self { operands, cache: CacheUse::None }
    }

    /// Takes keys and values from `memory`, `[B, Lk, memory_width]`, in place of the input.
    pub fn memory(mut self, memory: &T) -> Self {
        self.operands.memory = Some(memory.clone());
        self
    }

    /// Appends this call's keys and values to a cache, and attends to all that it then holds.
    pub fn appending(self, cache: &'a mut KvCache) -> Self {
        Self { cache: CacheUse::Append(cache, None), ..self }
    }

    /// As [`appending`](Self::appending), for the [last](KvCache::append_last) `counts[b]` rows of
    /// each item. The output of the rows before them has no meaning.
    pub fn appending_last(self, cache: &'a mut KvCache, counts: &'a [usize]) -> Self {
        Self { cache: CacheUse::Append(cache, Some(counts)), ..self }
    }

    /// Attends to what a cache holds, and projects no keys or values.
    pub fn reading(self, cache: &'a KvCache) -> Self {
        Self { cache: CacheUse::Read(cache), ..self }
    }

    /// Adds an input of attention, such as a position table, a padding mask or a bias. With a cache,
    /// `Lk` is its capacity.
    pub fn with(mut self, input: Input, tensor: &T) -> Self {
        self.operands.extras.push((input, tensor.clone()));
        self
    }

    /// Also writes the attention weights, f32 `[B, H, L, Lk]`, which takes the staged kernel.
    pub fn with_weights(mut self, weights: &T) -> Self {
        self.operands.weights = Some(weights.clone());
        self
    }
}

impl<T> Operands<T> {
    /// What keys and values are projected from, with its name in errors.
    pub(super) fn source(&self) -> (&'static str, &T) {
        self.memory.as_ref().map_or(("input", &self.input), |memory| ("memory", memory))
    }

    pub(super) fn map<U>(&self, convert: impl Fn(&T) -> U) -> Operands<U> {
        Operands {
            input: convert(&self.input),
            output: convert(&self.output),
            memory: self.memory.as_ref().map(&convert),
            weights: self.weights.as_ref().map(&convert),
            extras: self.extras.iter().map(|(input, tensor)| (*input, convert(tensor))).collect(),
        }
    }
}

impl CacheUse<'_> {
    pub(super) fn get(&self) -> Option<&KvCache> {
        match self {
            Self::None => None,
            Self::Read(cache) => Some(cache),
            Self::Append(cache, _) => Some(cache),
        }
    }
}
