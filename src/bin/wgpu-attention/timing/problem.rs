//! Problems whose inputs another program can make too.

use serde::Serialize;
use wgpu_attention::ndarray::{Array, Array4, Dimension, IntoDimension};
use wgpu_attention::{
    Arrays, Attention, Coverage, Element, Engine, Error, HostTensor, Input, Pattern, Position,
    Tensors,
};

use super::storage::{in_eight_bits, in_pages};
use crate::failure::Result;
use crate::passes::{Given, operations};
use crate::spot_check::SpotCheck;

/// Of BigBird, and of selected keys.
const BLOCK: usize = 64;
const SELECTED_BLOCKS: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Kind {
    Dense,
    Causal,
    T5,
    BigBird,
    /// Blocks of keys that a tensor lists for each block of queries.
    Selected,
    Decoding,
    /// Decoding from shuffled pages.
    Paged,
    /// Decoding from 8-bit keys and values.
    EightBit,
}

impl Kind {
    pub(crate) fn is_decoding(self) -> bool {
        matches!(self, Self::Decoding | Self::Paged | Self::EightBit)
    }
}

impl From<Kind> for &str {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Dense => "dense",
            Kind::Causal => "causal",
            Kind::T5 => "T5",
            Kind::BigBird => "BigBird",
            Kind::Selected => "selected",
            Kind::Decoding => "decoding",
            Kind::Paged => "paged",
            Kind::EightBit => "8-bit",
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sizes {
    pub(crate) batch: usize,
    pub(crate) heads: usize,
    pub(crate) key_heads: usize,
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    pub(crate) head_size: usize,
}

impl Sizes {
    pub(crate) fn prefill(tokens: usize, head_size: usize) -> Self {
        Self { batch: 1, heads: 16, key_heads: 16, queries: tokens, keys: tokens, head_size }
    }

    /// At 16,384 keys, the batch makes the keys and values larger than a card's caches.
    pub(crate) fn decoding(keys: usize, head_size: usize) -> Self {
        Self { batch: 512 / head_size, heads: 32, key_heads: 8, queries: 1, keys, head_size }
    }
}

/// Queries, keys and values on the host and on the device. Several problems can share them.
pub(crate) struct Inputs {
    sizes: Sizes,
    element: Element,
    arrays: Arrays<'static>,
    tensors: Tensors,
    has_backward: bool,
}

impl Inputs {
    pub(crate) fn new(engine: &Engine, sizes: Sizes, element: Element) -> Result<Self, Error> {
        let Sizes { batch, heads, key_heads, queries, keys, head_size } = sizes;
        // Large scores keep the outputs from averaging out to less than the tolerance.
        let q = noise([batch, heads, queries, head_size], 1) * 2.0;
        let [k, v] = [2, 3].map(|seed| noise([batch, key_heads, keys, head_size], seed));
        let [q, k, v] = [q, k, v].map(|values| HostTensor::from(values).cast(element));
        let arrays = Arrays::new(q, k, v);
        Ok(Self {
            sizes,
            element,
            tensors: engine.upload_all(&arrays)?,
            arrays,
            has_backward: false,
        })
    }

    /// For problems that run the backward pass too.
    pub(crate) fn with_backward(self, has_backward: bool) -> Self {
        Self { has_backward, ..self }
    }
}

pub(crate) struct Problem {
    pub(crate) kind: Kind,
    pub(crate) sizes: Sizes,
    pub(crate) element: Element,
    pub(super) attention: Attention,
    pub(super) tensors: Tensors,
    pub(super) given: Option<Given<'static>>,
    /// The last row is among those that it checks.
    pub(crate) check: SpotCheck,
    pub(crate) operations: f64,
    coverage: Coverage,
}

impl Problem {
    pub(crate) fn new(engine: &Engine, kind: Kind, inputs: &Inputs) -> Result<Self> {
        let Inputs { sizes, element, has_backward, .. } = *inputs;
        let quantised;
        let mut arrays = inputs.arrays.map(|_, array| HostTensor::from(array));
        let mut tensors = inputs.tensors.clone();
        let attention = match kind {
            Kind::Dense | Kind::Decoding => Attention::new(),
            Kind::Paged => {
                tensors = engine.upload_all(&in_pages(&inputs.arrays, sizes))?;
                Attention::new()
            }
            Kind::EightBit => {
                quantised = in_eight_bits(inputs.arrays.clone());
                arrays = quantised.map(|_, array| HostTensor::from(array));
                tensors = engine.upload_all(&arrays)?;
                Attention::new()
            }
            Kind::Causal => Attention::new().causal(true),
            Kind::T5 => {
                let table = noise([32, sizes.heads], 4);
                tensors = tensors.with(Input::T5Table, engine.upload(&table)?);
                arrays = arrays.with(Input::T5Table, table);
                Attention::new().position(Position::t5_two_way(128))
            }
            Kind::BigBird => Attention::new().pattern(Pattern::bigbird_blocks(BLOCK, 3, 2, 3, 42)),
            Kind::Selected => {
                let lists = lists_of_blocks(sizes);
                tensors = tensors.with(Input::Selected, engine.upload(&lists)?);
                arrays = arrays.with(Input::Selected, lists);
                Attention::new().pattern(Pattern::selected(BLOCK, BLOCK))
            }
        };
        // Sevenths fall on different rows of a tile.
        let mut rows = [0, 2, 5, 7].map(|sevenths| (sizes.queries - 1) * sevenths / 7).to_vec();
        rows.dedup();
        let shape = attention.shape(&tensors)?;
        let given = has_backward
            .then(|| Given::new(HostTensor::from(noise(shape.output(), 5)).cast(element)));
        let check = SpotCheck::new(&attention, &arrays, given.as_ref(), rows)?;
        let coverage = Coverage::of_arrays(&attention, &arrays)?;
        let operations = operations(&shape, coverage.pairs(), has_backward);
        Ok(Self { kind, sizes, element, attention, tensors, given, check, operations, coverage })
    }

    /// Of the keys, the values and any scales, which decoding must read once.
    pub(crate) fn bytes(&self) -> f64 {
        let stored = [Input::K, Input::V, Input::KScales, Input::VScales].into_iter();
        let stored = stored.filter_map(|input| self.tensors.get(input));
        stored.map(|tensor| tensor.layout().buffer_size() as f64).sum()
    }

    /// For patterns of blocks, the blocks of keys that each block of queries sees.
    pub(crate) fn blocks(&self) -> Result<Option<Vec<Vec<usize>>>> {
        if !matches!(self.kind, Kind::BigBird | Kind::Selected) {
            return Ok(None);
        }
        let blocks = (0..self.sizes.queries).step_by(BLOCK).map(|row| {
            let keys = self.coverage.keys_of_row(0, 0, row)?.into_iter().step_by(BLOCK);
            Ok(keys.map(|key| key / BLOCK).collect())
        });
        blocks.collect::<Result<_>>().map(Some)
    }
}

/// Each head has lists of its own, but equal ones, so that one mask of blocks describes them.
fn lists_of_blocks(Sizes { heads, queries, keys, .. }: Sizes) -> Array4<i32> {
    let mut random = fastrand::Rng::with_seed(42);
    let lists = (0..queries.div_ceil(BLOCK))
        .map(|_| random.choose_multiple(0..keys.div_ceil(BLOCK) as i32, SELECTED_BLOCKS));
    let lists = Vec::from_iter(lists);
    Array4::from_shape_fn((1, heads, lists.len(), SELECTED_BLOCKS), |(.., list, entry)| {
        lists[list][entry]
    })
}

/// From -2 to 2, and exact in f16. Each value is a hash of its index, which the kit's PyTorch script
/// repeats, so that gigabytes of inputs need no file.
fn noise<D: Dimension>(shape: impl IntoDimension<Dim = D>, seed: u32) -> Array<f32, D> {
    let mix = |bits: u32| (bits ^ (bits >> 16)).wrapping_mul(0x45D_9F3B);
    let mut indices = (seed << 28)..;
    Array::from_shape_simple_fn(shape.into_dimension(), || {
        (mix(mix(indices.next().unwrap_or(0))) >> 21) as f32 / 512.0 - 2.0
    })
}
