//! Projections, rotation and whole layers on the host, in f64, around the reference.

use ndarray::{Array1, Array2, Array3, Array4, ArrayView2, ArrayViewD, Axis, s};
use wgpu_attention::{
    Arrays, Attention, Element, Engine, GlobalForm, HostTensor, Input, Layer, LayerWeights,
    LinearWeights, Rotary, reference,
};

use super::upload_as;
use crate::support::noise;

/// `input · weightᵀ + bias` on the last axis.
pub(super) fn linear(
    input: ArrayViewD<'_, f32>,
    weight: ArrayView2<'_, f32>,
    bias: Option<&Array1<f32>>,
) -> Array2<f64> {
    let shape = (input.len() / weight.ncols(), weight.ncols());
    let rows = input.to_shape(shape).unwrap().mapv(f64::from);
    let product = rows.dot(&weight.t().mapv(f64::from));
    bias.into_iter().fold(product, |sums, bias| sums + bias.mapv(f64::from))
}

#[derive(Clone, Debug)]
pub(super) struct HostRotary {
    pub(super) is_interleaved: bool,
    pub(super) size: usize,
    pub(super) base: f64,
}

impl HostRotary {
    pub(super) fn frequencies(&self) -> impl Iterator<Item = f64> {
        (0..self.size / 2).map(|pair| 1.0 / self.base.powf(2.0 * pair as f64 / self.size as f64))
    }

    pub(super) fn pairing(&self) -> Rotary {
        if self.is_interleaved { Rotary::interleaved() } else { Rotary::split_half() }
    }

    pub(super) fn rotary(&self) -> Rotary {
        self.pairing().size(self.size).base(self.base)
    }

    /// Row `r` of item `b` stands at `first_position(b) + r`.
    pub(super) fn rotate(
        &self,
        heads: Array4<f32>,
        first_position: impl Fn(usize) -> i64,
    ) -> Array4<f32> {
        let position = |item, row| first_position(item) + row as i64;
        self.turn(heads.mapv(f64::from), position).mapv(|value| value as f32)
    }

    /// By the position of each item and row.
    pub(super) fn turn(
        &self,
        mut heads: Array4<f64>,
        position: impl Fn(usize, usize) -> i64,
    ) -> Array4<f64> {
        let (items, head_count, rows, _) = heads.dim();
        for (item, head, row) in ndarray::indices((items, head_count, rows)) {
            let mut vector = heads.slice_mut(s![item, head, row, ..]);
            for (pair, frequency) in self.frequencies().enumerate() {
                let (first, second) = match self.is_interleaved {
                    true => (2 * pair, 2 * pair + 1),
                    false => (pair, pair + self.size / 2),
                };
                let (sin, cos) = (position(item, row) as f64 * frequency).sin_cos();
                let (x, y) = (vector[first], vector[second]);
                vector[first] = x * cos - y * sin;
                vector[second] = x * sin + y * cos;
            }
        }
        heads
    }
}

/// A layer's settings, from which its seeded weights and its results follow.
#[derive(Clone, Debug)]
pub(super) struct HostLayer {
    /// Of the input, and of the memory.
    pub(super) widths: (usize, usize),
    /// Of queries, and of keys and values.
    pub(super) heads: (usize, usize),
    /// Of keys, and of values.
    pub(super) sizes: (usize, usize),
    pub(super) attention: Attention,
    pub(super) rotary: Option<HostRotary>,
    /// Of a norm of queries and keys.
    pub(super) norm_epsilon: Option<f32>,
    pub(super) global_form: GlobalForm,
    /// Those of the pattern.
    pub(super) global_tokens: Vec<usize>,
    /// Of every call.
    pub(super) segment_ids: Option<Array2<i64>>,
    /// Of the weights.
    pub(super) element: Element,
}

pub(super) const QUERY: usize = 0;
pub(super) const KEY: usize = 1;
pub(super) const VALUE: usize = 2;
pub(super) const OUTPUT: usize = 3;
/// From a projection to its global counterpart.
pub(super) const GLOBAL: usize = 4;

impl HostLayer {
    /// Four heads of 8 on two key heads, between tokens of 24.
    pub(super) fn new(attention: Attention) -> Self {
        Self {
            widths: (24, 24),
            heads: (4, 2),
            sizes: (8, 8),
            attention,
            rotary: None,
            norm_epsilon: None,
            global_form: GlobalForm::Shared,
            global_tokens: Vec::new(),
            segment_ids: None,
            element: Element::F32,
        }
    }

    pub(super) fn layer(&self) -> Layer {
        let layer = Layer::new(self.widths.0, self.heads.0, self.attention.clone())
            .memory_width(self.widths.1)
            .key_heads(self.heads.1)
            .head_size(self.sizes.0)
            .value_size(self.sizes.1)
            .global_form(self.global_form);
        let layer = self.norm_epsilon.into_iter().fold(layer, Layer::query_key_norm);
        self.rotary.iter().fold(layer, |layer, rotary| layer.rotary(rotary.rotary()))
    }

    pub(super) fn weights(&self, engine: &Engine) -> LayerWeights {
        let upload = |projection| {
            let (weight, bias) = self.parameters(projection);
            LinearWeights::new(upload_as(engine, &weight, self.element)).with_bias(upload_as(
                engine,
                &bias,
                self.element,
            ))
        };
        let mut weights =
            LayerWeights::new(upload(QUERY), upload(KEY), upload(VALUE), upload(OUTPUT));
        if self.norm_epsilon.is_some() {
            let [query, key] =
                [QUERY, KEY].map(|role| engine.upload(self.norm_weight(role)).unwrap());
            weights = weights.with_norms(query, key);
        }
        let [query, key, value] = [QUERY, KEY, VALUE].map(|role| upload(GLOBAL + role));
        match self.global_form {
            GlobalForm::Shared => weights,
            _ => weights.with_global(query, key, value),
        }
    }

    pub(super) fn apply(
        &self,
        input: &Array3<f32>,
        memory: &Array3<f32>,
        tables: &[(Input, HostTensor<'static>)],
    ) -> Array3<f32> {
        let arrays = self.arrays(input, memory, tables);
        let attended = reference::attend(&self.attention, &arrays).unwrap().output;
        let joined = attended.permuted_axes([0, 2, 1, 3]).mapv(|value| value as f32);
        self.project(OUTPUT, joined.view().into_dyn()).to_shape(input.dim()).unwrap().into_owned()
    }

    /// The inputs of attention.
    pub(super) fn arrays(
        &self,
        input: &Array3<f32>,
        memory: &Array3<f32>,
        tables: &[(Input, HostTensor<'static>)],
    ) -> Arrays<'static> {
        let keys = memory.dim().1;
        let sources = [(QUERY, input), (KEY, memory), (VALUE, memory)];
        let [q, k, v] = sources.map(|(role, tokens)| self.heads(role, tokens, keys));
        let mut arrays =
            self.segment_ids.iter().cloned().fold(Arrays::new(q, k, v), Arrays::segment_ids);
        if self.global_form == GlobalForm::Separate {
            let inputs = [Input::QGlobal, Input::KGlobal, Input::VGlobal];
            for (input, (role, tokens)) in inputs.into_iter().zip(sources) {
                arrays = arrays.with(input, self.heads(GLOBAL + role, tokens, keys));
            }
        }
        tables.iter().fold(arrays, |all, (input, table)| all.with(*input, table.clone()))
    }

    /// The heads of tokens that stand at the last of `keys` positions.
    fn heads(&self, projection: usize, tokens: &Array3<f32>, keys: usize) -> Array4<f32> {
        let (batch, rows, _) = tokens.dim();
        let size = if projection % GLOBAL == VALUE { self.sizes.1 } else { self.sizes.0 };
        let split = |projection| {
            let projected = self.project(projection, tokens.view().into_dyn());
            let shape = (batch, rows, projected.ncols() / size, size);
            projected.to_shape(shape).unwrap().into_owned().permuted_axes([0, 2, 1, 3])
        };
        let mut heads = split(projection);
        if self.global_form == GlobalForm::Replacing {
            let global = split(GLOBAL + projection);
            for &token in &self.global_tokens {
                heads.index_axis_mut(Axis(2), token).assign(&global.index_axis(Axis(2), token));
            }
        }
        if let Some(epsilon) = self.norm_epsilon.filter(|_| projection % GLOBAL != VALUE) {
            let weight = self.norm_weight(projection % GLOBAL);
            for mut head in heads.rows_mut() {
                let root = (head.pow2().mean().unwrap() + epsilon).sqrt();
                head.zip_mut_with(&weight.values(), |value, weight| *value *= weight / root);
            }
        }
        match self.rotary.as_ref().filter(|_| projection % GLOBAL != VALUE) {
            Some(rotary) => rotary.rotate(heads, |_| keys as i64 - rows as i64),
            None => heads,
        }
    }

    fn norm_weight(&self, role: usize) -> HostTensor<'static> {
        HostTensor::from(noise(&[self.sizes.0], 200 + role as u64)).cast(self.element)
    }

    fn project(&self, projection: usize, tokens: ArrayViewD<'_, f32>) -> Array2<f32> {
        let (weight, bias) = self.parameters(projection);
        linear(tokens, weight.view(), Some(&bias)).mapv(|value| value as f32)
    }

    pub(super) fn parameters(&self, projection: usize) -> (Array2<f32>, Array1<f32>) {
        let Self { widths, heads, sizes, .. } = *self;
        let [outputs, inputs] = match projection % GLOBAL {
            QUERY => [heads.0 * sizes.0, widths.0],
            KEY => [heads.1 * sizes.0, widths.1],
            VALUE => [heads.1 * sizes.1, widths.1],
            _ => [widths.0, heads.0 * sizes.1],
        };
        let drawn = noise(&[outputs, inputs + 1], 100 + projection as u64) / (inputs as f32).sqrt();
        let rounded = HostTensor::from(drawn).cast(self.element);
        let all = rounded.values();
        (all.slice(s![.., ..inputs]).to_owned(), all.slice(s![.., inputs]).to_owned())
    }
}
