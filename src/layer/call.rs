//! The tensors of one call of a layer.

use crate::ops::{KvCache, PagedCache};
use crate::runtime::{Named, View};
use crate::spec::{Batch, Input};

#[derive(Debug)]
pub(crate) struct LayerCall<'a, T> {
    pub(crate) operands: Operands<T>,
    pub(crate) cache: CacheUse<'a>,
}

#[derive(Clone, Debug)]
pub(crate) struct Operands<T> {
    pub(crate) input: T,
    pub(crate) output: T,
    pub(crate) memory: Option<T>,
    pub(crate) weights: Option<T>,
    pub(crate) extras: Vec<(Input, T)>,
    /// A cache's lengths and pages take the place of these.
    pub(crate) batch: Batch,
    pub(crate) dropout_seed: Option<u64>,
    /// What each row of a paged batch is rotated to, if not to its place in its sequence.
    pub(crate) positions: Option<Vec<i64>>,
}

#[derive(Debug)]
pub(crate) enum CacheUse<'a> {
    None,
    Read(&'a KvCache),
    /// With the rows that each item takes, if not all.
    Append(&'a mut KvCache, Option<&'a [usize]>),
    /// With the index of the layer.
    Paged(&'a mut PagedCache, usize),
}

impl<T> LayerCall<'_, T> {
    /// Self-attention with no cache.
    pub(crate) fn new(input: T, output: T) -> Self {
        let operands = Operands {
            input,
            output,
            memory: None,
            weights: None,
            extras: Vec::new(),
            batch: Batch::default(),
            dropout_seed: None,
            positions: None,
        };
        Self { operands, cache: CacheUse::None }
    }
}

impl<T> Operands<T> {
    /// What keys and values are projected from, with its name in errors.
    pub(crate) fn source(&self) -> (&'static str, &T) {
        self.memory.as_ref().map_or(("input", &self.input), |memory| ("memory", memory))
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> Operands<U> {
        Operands {
            input: convert(&self.input),
            output: convert(&self.output),
            memory: self.memory.as_ref().map(&convert),
            weights: self.weights.as_ref().map(&convert),
            extras: self.extras.iter().map(|(input, tensor)| (*input, convert(tensor))).collect(),
            batch: self.batch.clone(),
            dropout_seed: self.dropout_seed,
            positions: self.positions.clone(),
        }
    }
}

impl Operands<View> {
    /// What the layer reads of the call, apart from a cache.
    pub(super) fn read(&self) -> impl Iterator<Item = Named<'_>> {
        let extras = self.extras.iter().map(|(input, tensor)| (input.name(), tensor));
        [("input", &self.input), self.source()].into_iter().chain(extras)
    }

    pub(super) fn written(&self) -> impl Iterator<Item = Named<'_>> {
        [("output", &self.output)]
            .into_iter()
            .chain(self.weights.iter().map(|own| ("weights", own)))
    }
}

impl CacheUse<'_> {
    /// The cache, if it has no pages.
    pub(crate) fn flat(&self) -> Option<&KvCache> {
        match self {
            Self::None | Self::Paged(..) => None,
            Self::Read(cache) => Some(cache),
            Self::Append(cache, _) => Some(cache),
        }
    }
}
