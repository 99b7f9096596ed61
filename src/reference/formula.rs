//! The scores, softmax and weighted sum of one row.

use ndarray::ArrayViewMut1;

use super::dropout::Dropout;
use super::operand::{Entry, Matrix, Operand, dot};
use super::pattern::Query;
use super::position::Positions;
use super::stream::Key;
use crate::error::{Error, Result};
use crate::spec::{Arrays, Attention, Input, Inputs, Shape};

/// A bias at or below this hides its key.
const HIDING_BIAS: f32 = -1e30;
/// A score of this size, 2¹²⁵, counts as infinite.
const WILD_SCORE: f64 = (1_u128 << 125) as f64;
/// Stands for the logarithm of an empty sum, and is still finite as an `f32`.
const EMPTY_LSE: f64 = -2e38;

pub(super) struct Formula<'a> {
    attention: &'a Attention,
    operands: Inputs<Operand<'a>>,
    shape: &'a Shape,
    dropout: Option<Dropout>,
    pub(super) positions: Positions<'a>,
}

pub(super) struct Softmax {
    pub(super) pairs: Vec<Pair>,
    /// With the weight that it takes from the keys.
    pub(super) sink: Option<(Entry, f64)>,
    pub(super) lse: f64,
}

/// A row and a key that it sees.
pub(super) struct Pair {
    pub(super) key: Key,
    pub(super) distance: i64,
    /// The derivative of the built-in score by the product.
    pub(super) slope: f64,
    /// That of the caller's score by the built-in one.
    pub(super) derivative: f64,
    /// Before dropout.
    pub(super) weight: f64,
    pub(super) dropout_factor: f64,
}

impl Pair {
    pub(super) fn weight_after_dropout(&self) -> f64 {
        self.weight * self.dropout_factor
    }
}

struct Score {
    key: Key,
    value: f64,
    slope: f64,
    derivative: f64,
}

impl<'a> Formula<'a> {
    pub(super) fn new(
        attention: &'a Attention,
        arrays: &'a Arrays,
        shape: &'a Shape,
    ) -> Result<Self> {
        for (name, text, has_twin) in attention.custom.functions() {
            if text.is_some() && !has_twin {
                let expected = "a device, or a twin in Rust, since the reference cannot run WGSL";
                return Err(Error::presence(format!("the custom {name}"), expected, "none"));
            }
        }
        let operands = arrays.try_map(Operand::new)?;
        let dropout = Dropout::of(attention, arrays)?;
        let positions = Positions::new(attention, arrays, shape)?;
        Ok(Self { attention, operands, shape, dropout, positions })
    }

    pub(super) fn softmax(&mut self, query: &Query, head: usize) -> Softmax {
        let scores = self.scores(query, head);
        let sink = self
            .operand(Input::Sinks)
            .filter(|_| query.has_sink())
            .map(|sinks| sinks.entry([0, 0, 0, head]));
        let sink_score = sink.map_or(f64::NEG_INFINITY, |sink| sink.value.into());
        if scores.is_empty() {
            let sink = sink.filter(|_| sink_score.abs() < WILD_SCORE).map(|sink| (sink, 1.0));
            let lse = sink.map_or(EMPTY_LSE, |_| sink_score);
            return Softmax { pairs: Vec::new(), sink, lse };
        }
        let largest = scores.iter().fold(sink_score, |largest, score| largest.max(score.value));
        let power = |score: f64| (score - largest).exp();
        let denominator =
            scores.iter().fold(power(sink_score), |sum, score| sum + power(score.value));
        let pairs = scores.into_iter().map(|Score { key, value, slope, derivative }| Pair {
            key,
            distance: key.position - query.position,
            slope,
            derivative,
            weight: power(value) / denominator,
            dropout_factor: self.dropout.map_or(1.0, |dropout| dropout.factor(query, head, key)),
        });
        Softmax {
            pairs: pairs.collect(),
            sink: sink.map(|sink| (sink, power(sink_score) / denominator)),
            lse: largest + denominator.ln(),
        }
    }

    /// `output += sum of p[j] * v[j]`, with the position scheme's value vector added to `v[j]`.
    /// One number that is not finite spoils the whole row.
    pub(super) fn add_values(
        &self,
        query: &Query,
        head: usize,
        softmax: &Softmax,
        mut output: ArrayViewMut1<f64>,
    ) {
        let [.., v] = self.projections(query, head);
        for pair in &softmax.pairs {
            let weight = pair.weight_after_dropout();
            for value in self.positions.values(v.row(pair.key.row), head, pair.distance) {
                output.zip_mut_with(&value.values, |sum, &x| *sum += weight * f64::from(x));
            }
        }
        if !output.iter().all(|sum| sum.is_finite()) {
            output.fill(f64::NAN);
        }
    }

    /// The visible keys of a row, with their scores.
    fn scores(&mut self, query: &Query, head: usize) -> Vec<Score> {
        let &Query { item, row, .. } = query;
        let is_padding = |mask: Option<Operand>, index| {
            mask.is_some_and(|mask| mask.entry([0, 0, item, index]).value == 0.0)
        };
        if query.is_padding() || is_padding(self.operand(Input::QueryMask), row) {
            return Vec::new();
        }
        let [q, k, _] = self.projections(query, head);
        let (key_mask, biases) = (self.operand(Input::KeyMask), self.operand(Input::Bias));
        let default_scale = (self.shape.head_size as f64).sqrt().recip();
        let scale = self.attention.scale.map_or(default_scale, |scale| scale.0.into());

        let (custom, mut scores) = (&self.attention.custom, Vec::new());
        for key in query.stored_keys() {
            let copies = query.copies(head, key.position);
            if copies == 0 || !query.shares_segment(key) || is_padding(key_mask, key.slot) {
                continue;
            }
            let bias = biases.map_or(0.0, |biases| biases.entry([item, head, row, key.slot]).value);
            let (b, h, i, j) = (item as i64, head as i64, query.position, key.position);
            if bias <= HIDING_BIAS
                || custom.visible_twin.as_ref().is_some_and(|twin| !twin.0(b, h, i, j))
            {
                continue;
            }
            let (distance, mut product) = (key.position - query.position, 0.0);
            let (q, k) = (q.row(row), k.row(key.row));
            self.positions.each_dot_product(q, k, head, distance, |left, right| {
                product += dot(left.values, right.values);
            });
            let (mut score, mut slope) = (scale * product, scale);
            if let Some(cap) =
                self.attention.softcap.map(|cap| f64::from(cap.0)).filter(|_| score.is_finite())
            {
                let tanh = (score / cap).tanh();
                (score, slope) = (cap * tanh, scale * (1.0 - tanh * tanh));
            }
            score += self.positions.bias(head, query.position, distance) + f64::from(bias);
            let derivative =
                custom.derivative_twin.as_ref().map_or(1.0, |twin| twin.0(score, b, h, i, j));
            if let Some(twin) = &custom.score_twin {
                // A function may hide a pair whose score is wild, but cannot make that score a number.
                let is_tame = score.abs() < WILD_SCORE;
                let given = twin.0(if is_tame { score } else { 0.0 }, b, h, i, j);
                if given <= HIDING_BIAS.into() {
                    continue;
                }
                score = if is_tame { given } else { score };
            }
            if score.abs() >= WILD_SCORE {
                score = f64::NAN;
            }
            if copies > 1 {
                score += f64::from(copies).ln();
            }
            scores.push(Score { key, value: score, slope, derivative });
        }
        scores
    }

    /// One head of `q`, `k` and `v`, or of their global counterparts where the row has those.
    pub(super) fn projections(&self, query: &Query, head: usize) -> [Matrix<'a>; 3] {
        let key_head = head / self.shape.group();
        let roles = [
            (Input::Q, Input::QGlobal, head),
            (Input::K, Input::KGlobal, key_head),
            (Input::V, Input::VGlobal, key_head),
        ];
        roles.map(|(plain, global, head)| {
            let global = self.operand(global).filter(|_| query.is_global);
            global.unwrap_or(*self.operands.required(plain)).matrix(query.item, head)
        })
    }

    pub(super) fn operand(&self, input: Input) -> Option<Operand<'a>> {
        self.operands.get(input).copied()
    }
}
