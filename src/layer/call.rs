//! The tensors of one call of a layer.

use crate::ops::KvCache;
use crate::spec::Input;

#[derive(Debug)]
pub(crate) struct LayerCall<'a, T> {
    pub(crate) operands: Operands<T>,
    pub(crate) cache: CacheUse<'a>,
}

#[derive(Debug)]
pub(crate) struct Operands<T> {
    pub(crate) input: T,
    pub(crate) output: T,
    pub(crate) memory: Option<T>,
    pub(crate) weights: Option<T>,
    pub(crate) extras: Vec<(Input, T)>,
    pub(crate) padded_lengths: Option<Vec<usize>>,
    pub(crate) dropout_seed: Option<u64>,
}

#[derive(Debug)]
pub(crate) enum CacheUse<'a> {
    None,
    Read(&'a KvCache),
    /// With the rows that each item takes, if not all.
    Append(&'a mut KvCache, Option<&'a [usize]>),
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
            padded_lengths: None,
            dropout_seed: None,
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
            padded_lengths: self.padded_lengths.clone(),
            dropout_seed: self.dropout_seed,
        }
    }
}

impl CacheUse<'_> {
    pub(crate) fn get(&self) -> Option<&KvCache> {
        match self {
            Self::None => None,
            Self::Read(cache) => Some(cache),
            Self::Append(cache, _) => Some(cache),
        }
    }
}
