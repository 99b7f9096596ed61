//! The position schemes, straight from their definitions.

use std::collections::BTreeMap;

use ndarray::ArrayView1;
use num_bigint::BigUint;

use super::operand::{Operand, dot};
use crate::error::Result;
use crate::position::Scheme;
use crate::spec::{Arrays, Attention, Input, Inputs, Shape};

pub(super) struct Positions<'a> {
    scheme: &'a Scheme,
    operands: Inputs<Operand<'a>>,
    heads: usize,
    /// Whether T5's table is a vector of buckets, which serves all heads.
    is_vector: bool,
    buckets: Buckets,
}

impl<'a> Positions<'a> {
    pub(super) fn new(attention: &'a Attention, arrays: &'a Arrays, shape: &Shape) -> Result<Self> {
        Ok(Self {
            scheme: &attention.position.0,
            operands: arrays.try_map(Operand::new)?,
            heads: shape.heads,
            is_vector: arrays.get(Input::T5Table).is_some_and(|table| table.values().ndim() == 1),
            buckets: Buckets::default(),
        })
    }

    /// `q·k`, with the position vectors of Shaw and Transformer-XL.
    pub(super) fn product(
        &self,
        q: ArrayView1<f32>,
        k: ArrayView1<f32>,
        head: usize,
        distance: i64,
    ) -> f64 {
        let required = |input| *self.operands.required(input);
        match *self.scheme {
            Scheme::Shaw { left, right } => {
                let table = required(Input::ShawKeys).matrix(0, head);
                dot(q, k) + dot(q, table.row(table_row(distance, left, right)))
            }
            Scheme::Xl { left, right } => {
                let table = required(Input::XlKeys).matrix(0, head);
                let encoding = table.row(table_row(distance, left, right));
                let content_bias = required(Input::XlContentBias).matrix(0, 0);
                let position_bias = required(Input::XlPositionBias).matrix(0, 0);
                let content = dot(q, k) + dot(content_bias.row(head), k);
                content + dot(q, encoding) + dot(position_bias.row(head), encoding)
            }
            _ => dot(q, k),
        }
    }

    /// What T5 and ALiBi add to a score.
    pub(super) fn bias(&mut self, head: usize, distance: i64) -> f64 {
        match self.scheme {
            &Scheme::T5 { two_way, max_distance } => {
                let table = self.operands.required(Input::T5Table).matrix(0, 0);
                let table = if self.is_vector { table.reversed_axes() } else { table };
                let bucket = self.buckets.find(distance, two_way, table.nrows(), max_distance);
                table[[bucket, head % table.ncols()]].into()
            }
            Scheme::Alibi { slopes } => {
                let slope = match slopes {
                    Some(slopes) => slopes[head].into(),
                    None => default_slope(head, self.heads),
                };
                -slope * distance.abs() as f64
            }
            _ => 0.0,
        }
    }

    /// What Shaw adds to a value.
    pub(super) fn value_vector(&self, head: usize, distance: i64) -> Option<ArrayView1<'a, f32>> {
        let &Scheme::Shaw { left, right } = self.scheme else { return None };
        let table = self.operands.get(Input::ShawValues)?.matrix(0, head);
        Some(table.index_axis_move(ndarray::Axis(0), table_row(distance, left, right)))
    }
}

/// T5's buckets for one setting. It remembers its answers, since exact powers are slow.
#[derive(Default)]
struct Buckets(BTreeMap<u64, usize>);

impl Buckets {
    fn find(&mut self, distance: i64, two_way: bool, buckets: usize, max_distance: usize) -> usize {
        let n = if two_way { buckets / 2 } else { buckets };
        let x = if two_way { distance.unsigned_abs() } else { distance.min(0).unsigned_abs() };
        let first = if two_way && distance > 0 { n } else { 0 };
        // Every distance from `max_distance` on has the last bucket.
        let x = x.min(max_distance as u64);
        first + *self.0.entry(x).or_insert_with(|| one_way_bucket(x, n, max_distance as u64))
    }
}

/// With `e = n / 2`: `x` below `e`, else `e + floor((n - e) ln(x / e) / ln(max_distance / e))`,
/// and at most `n - 1`.
fn one_way_bucket(x: u64, n: usize, max_distance: u64) -> usize {
    let e = n / 2;
    if x < e as u64 {
        return x as usize;
    }
    // The floor is at least `m` exactly when `(x / e)^(n - e) >= (max_distance / e)^m`.
    let power = |base: u64, exponent: usize| BigUint::from(base).pow(exponent as u32);
    let left = power(x, n - e);
    let edges: Vec<usize> = (1..n - e).collect();
    e + edges.partition_point(|&m| left >= power(max_distance, m) * power(e as u64, n - e - m))
}

fn default_slope(head: usize, heads: usize) -> f64 {
    let (h, p) = (head as f64, f64::from(heads.ilog2()).exp2());
    let exponent = if h < p { -8.0 * (h + 1.0) / p } else { -4.0 * (2.0 * (h - p) + 1.0) / p };
    exponent.exp2()
}

/// `t = clamp(d, -left, right) + left`. A table has that many rows, so neither side is huge.
fn table_row(distance: i64, left: usize, right: usize) -> usize {
    (distance.clamp(-(left as i64), right as i64) + left as i64) as usize
}
