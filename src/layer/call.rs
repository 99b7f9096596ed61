//! The tensors of one call of a layer.

use std::sync::Arc;

use ndarray::Array3;

use super::Projection;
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
    /// The caller's own keys and values. The input is then its queries, and the output the attended values.
    pub(crate) projected: Option<[T; 2]>,
    pub(crate) weights: Option<T>,
    pub(crate) extras: Vec<(Input, T)>,
    /// A cache's lengths and pages take the place of these.
    pub(crate) batch: Batch,
    pub(crate) dropout_seed: Option<u64>,
    /// What each token is rotated to, if not to its place in its sequence.
    pub(crate) positions: Option<Arc<Array3<i64>>>,
    /// Whether those are the positions of a tree of drafts.
    pub(crate) has_drafts: bool,
}

#[derive(Debug)]
pub(crate) enum CacheUse<'a> {
    None,
    /// With the cache's item that each of the call's reads, if not its own.
    Read(&'a KvCache, Option<&'a [usize]>),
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
            projected: None,
            weights: None,
            extras: Vec::new(),
            batch: Batch::default(),
            dropout_seed: None,
            positions: None,
            has_drafts: false,
        };
        Self { operands, cache: CacheUse::None }
    }
}

impl<T> Operands<T> {
    /// What keys and values are projected from, with its name in errors.
    pub(crate) fn source(&self) -> (&'static str, &T) {
        match (&self.projected, &self.memory) {
            (Some([keys, _]), _) => ("keys", keys),
            (_, Some(memory)) => ("memory", memory),
            _ => ("input", &self.input),
        }
    }

    /// The tokens that a projection reads, or for which the output's has rows.
    pub(super) fn tokens_of(&self, projection: Projection) -> &T {
        match (projection.role(), &self.projected) {
            (Projection::Value, Some([_, values])) => values,
            (Projection::Key | Projection::Value, _) => self.source().1,
            _ => &self.input,
        }
    }

    pub(crate) fn map<U>(&self, convert: impl Fn(&T) -> U) -> Operands<U> {
        Operands {
            input: convert(&self.input),
            output: convert(&self.output),
            memory: self.memory.as_ref().map(&convert),
            projected: self.projected.as_ref().map(|own| own.each_ref().map(&convert)),
            weights: self.weights.as_ref().map(&convert),
            extras: self.extras.iter().map(|(input, tensor)| (*input, convert(tensor))).collect(),
            batch: self.batch.clone(),
            dropout_seed: self.dropout_seed,
            positions: self.positions.clone(),
            has_drafts: self.has_drafts,
        }
    }
}

impl Operands<View> {
    /// What the layer reads of the call, apart from a cache.
    pub(super) fn read(&self) -> impl Iterator<Item = Named<'_>> {
        let extras = self.extras.iter().map(|(input, tensor)| (input.name(), tensor));
        let values = self.projected.iter().map(|[_, values]| ("values", values));
        [("input", &self.input), self.source()].into_iter().chain(values).chain(extras)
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
            Self::Read(cache, _) => Some(cache),
            Self::Append(cache, _) => Some(cache),
        }
    }
}
