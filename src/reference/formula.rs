//! The scores, softmax and weighted sum of one row.

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1};

use super::operand::Operand;
use super::pattern::Query;
use super::position::Positions;
use super::stream::Key;
use crate::error::Result;
use crate::spec::{Arrays, Attention, Input, Inputs, Shape};

/// A bias at or below this hides its key.
const HIDING_BIAS: f32 = -1e30;
/// Stands for the logarithm of an empty sum, and is still finite as an `f32`.
const EMPTY_LSE: f64 = -2e38;

pub(super) struct Formula<'a> {
    attention: &'a Attention,
    operands: Inputs<Operand<'a>>,
    shape: &'a Shape,
    positions: Positions<'a>,
}

pub(super) struct Softmax {
    /// The visible keys, with their weights.
    pub(super) weights: Vec<(Key, f64)>,
    pub(super) lse: f64,
}

impl<'a> Formula<'a> {
    pub(super) fn new(
        attention: &'a Attention,
        arrays: &'a Arrays,
        shape: &'a Shape,
    ) -> Result<Self> {
        let operands = arrays.try_map(Operand::new)?;
        let positions = Positions::new(attention, arrays, shape)?;
        Ok(Self { attention, operands, shape, positions })
    }

    pub(super) fn softmax(&mut self, query: &Query, head: usize) -> Softmax {
        let scores = self.scores(query, head);
        let sinks = self.operand(Input::Sinks);
        let sink = sinks.map_or(f64::NEG_INFINITY, |sinks| sinks.at([0, 0, 0, head]).into());
        if scores.is_empty() {
            return Softmax { weights: scores, lse: sink.clamp(EMPTY_LSE, f64::INFINITY) };
        }
        let largest = scores.iter().fold(sink, |largest, &(_, score)| largest.max(score));
        let mut weights = scores;
        let mut denominator = (sink - largest).exp();
        for (_, weight) in &mut weights {
            *weight = (*weight - largest).exp();
            denominator += *weight;
        }
        for (_, weight) in &mut weights {
            *weight /= denominator;
        }
        Softmax { weights, lse: largest + denominator.ln() }
    }

    /// `output += sum of p[j] * v[j]`, with the position scheme's value vector added to `v[j]`.
    pub(super) fn add_values(
        &self,
        query: &Query,
        head: usize,
        softmax: &Softmax,
        mut output: ArrayViewMut1<f64>,
    ) {
        let v = self.projection(query, [Input::V, Input::VGlobal], head / self.shape.group());
        let mut add = |weight: f64, vector: ArrayView1<f32>| {
            output.zip_mut_with(&vector, |sum, &value| *sum += weight * f64::from(value));
        };
        for &(key, weight) in &softmax.weights {
            add(weight, v.row(key.slot));
            if let Some(vector) = self.positions.value_vector(head, key.position - query.position) {
                add(weight, vector);
            }
        }
    }

    /// The visible keys of a row, with their scores.
    fn scores(&mut self, query: &Query, head: usize) -> Vec<(Key, f64)> {
        let &Query { item, row, .. } = query;
        let is_padding = |mask: Option<Operand>, index| {
            mask.is_some_and(|mask| mask.at([0, 0, item, index]) == 0.0)
        };
        if query.is_padding() || is_padding(self.operand(Input::QueryMask), row) {
            return Vec::new();
        }
        let q = self.projection(query, [Input::Q, Input::QGlobal], head);
        let k = self.projection(query, [Input::K, Input::KGlobal], head / self.shape.group());
        let (key_mask, biases) = (self.operand(Input::KeyMask), self.operand(Input::Bias));
        let default_scale = (self.shape.head_size as f64).sqrt().recip();
        let scale = self.attention.scale.map_or(default_scale, f64::from);

        let mut scores = Vec::new();
        for key in query.stored_keys() {
            let copies = query.copies(head, key.position);
            if copies == 0 || !query.shares_segment(key) || is_padding(key_mask, key.slot) {
                continue;
            }
            let bias = biases.map_or(0.0, |biases| biases.at([item, head, row, key.slot]));
            if bias <= HIDING_BIAS {
                continue;
            }
            let distance = key.position - query.position;
            let mut score =
                scale * self.positions.product(q.row(row), k.row(key.slot), head, distance);
            if let Some(cap) = self.attention.softcap.map(f64::from) {
                score = cap * (score / cap).tanh();
            }
            score += self.positions.bias(head, distance) + f64::from(bias);
            if copies > 1 {
                score += f64::from(copies).ln();
            }
            scores.push((key, score));
        }
        scores
    }

    /// One head of `q`, `k` or `v`, or of its global counterpart where the row has one.
    fn projection(
        &self,
        query: &Query,
        [plain, global]: [Input; 2],
        head: usize,
    ) -> ArrayView2<'a, f32> {
        let global = self.operand(global).filter(|_| query.is_global);
        global.unwrap_or_else(|| self.required(plain)).matrix(query.item, head)
    }

    fn operand(&self, input: Input) -> Option<Operand<'a>> {
        self.operands.get(input).copied()
    }

    fn required(&self, input: Input) -> Operand<'a> {
        *self.operands.required(input)
    }
}
