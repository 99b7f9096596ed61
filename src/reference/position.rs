//! The position schemes, straight from their definitions.
//!
//! A scheme only says which vectors and entries a pair reads. Its gradients follow from that.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::iter::once;

use num_bigint::BigUint;

use super::operand::{Entry, Operand, Vector};
use crate::error::Result;
use crate::spec::{Arrays, Attention, Input, Inputs, Scheme, Shape};

pub(super) struct Positions<'a> {
    scheme: &'a Scheme,
    operands: Inputs<Operand<'a>>,
    heads: usize,
    /// Whether T5's table is a vector of buckets, which serves all heads.
    is_vector: bool,
    buckets: Buckets,
    /// DeBERTa's so far, since exact powers are slow.
    log_buckets: RefCell<BTreeMap<i64, i64>>,
}

impl<'a> Positions<'a> {
    pub(super) fn new(attention: &'a Attention, arrays: &'a Arrays, shape: &Shape) -> Result<Self> {
        Ok(Self {
            scheme: &attention.position.0,
            operands: arrays.try_map(Operand::new)?,
            heads: shape.heads,
            is_vector: arrays.get(Input::T5Table).is_some_and(|table| table.values().ndim() == 1),
            buckets: Buckets::default(),
            log_buckets: RefCell::default(),
        })
    }

    /// Visits the two sides of each dot product in a pair's product: `q·k`, and those with the
    /// position vectors of Shaw, Transformer-XL and DeBERTa.
    pub(super) fn each_dot_product(
        &self,
        q: Vector<'a>,
        k: Vector<'a>,
        head: usize,
        distance: i64,
        mut visit: impl FnMut(Vector<'a>, Vector<'a>),
    ) {
        let vector = |input, head, row| self.operands.required(input).matrix(0, head).row(row);
        visit(q, k);
        match *self.scheme {
            Scheme::Shaw { left, right } => {
                visit(q, vector(Input::ShawKeys, head, table_row(distance, left, right)));
            }
            Scheme::Xl { left, right } => {
                let encoding = vector(Input::XlKeys, head, table_row(distance, left, right));
                visit(vector(Input::XlContentBias, 0, head), k);
                visit(q, encoding);
                visit(vector(Input::XlPositionBias, 0, head), encoding);
            }
            Scheme::Deberta { max_distance } => {
                let span = self.operands.required(Input::DebertaKeys).shape()[2] as i64 / 2;
                let x = max_distance
                    .map_or(distance.abs(), |most| self.log_bucket(distance.abs(), span, most));
                let u = (span - distance.signum() * x).clamp(0, 2 * span - 1) as usize;
                visit(q, vector(Input::DebertaKeys, head, u));
                visit(k, vector(Input::DebertaQueries, head, u));
            }
            _ => {}
        }
    }

    /// With `m = span / 2`: `d` up to `m`, else `m + ceil((m - 1) ln(d / m) / ln((max_distance - 1) / m))`,
    /// or `span` if that is less.
    fn log_bucket(&self, d: i64, span: i64, max_distance: usize) -> i64 {
        let m = span / 2;
        let find = || {
            // The ceiling is at most `n` exactly when `(d / m)^(m - 1) <= ((max_distance - 1) / m)^n`.
            let power = |base: i64, exponent: i64| BigUint::from(base as u64).pow(exponent as u32);
            let is_above = |&n: &i64| {
                power(d, m - 1) * power(m, n) > power(max_distance as i64 - 1, n) * power(m, m - 1)
            };
            m + Vec::from_iter(0..span - m).partition_point(is_above) as i64
        };
        if d <= m { d } else { *self.log_buckets.borrow_mut().entry(d).or_insert_with(find) }
    }

    /// What is added to a score: an entry of a table, or ALiBi's penalty, which has no gradient.
    pub(super) fn bias(&mut self, head: usize, i: i64, distance: i64) -> f64 {
        let Scheme::Alibi { slopes } = self.scheme else {
            return self.learned_bias(head, i, distance).map_or(0.0, |entry| entry.value.into());
        };
        let slope = match slopes {
            Some(slopes) => slopes[head].0.into(),
            None => default_slope(head, self.heads),
        };
        -slope * distance.abs() as f64
    }

    /// The entry of a table that is added to a score.
    pub(super) fn learned_bias(&mut self, head: usize, i: i64, distance: i64) -> Option<Entry> {
        match *self.scheme {
            Scheme::T5 { two_way, max_distance } => {
                let table = self.operands.required(Input::T5Table);
                let buckets = table.shape()[if self.is_vector { 3 } else { 2 }];
                let bucket = self.buckets.find(distance, two_way, buckets, max_distance);
                let [row, column] = if self.is_vector { [0, bucket] } else { [bucket, head] };
                Some(table.entry([0, 0, row, column]))
            }
            Scheme::Grid { ref shape } => {
                let table = self.operands.required(Input::GridTable);
                let (mut index, mut query, mut key) = ([0; 4], i, i + distance);
                for (axis, &length) in (0..4).rev().zip(shape.iter().rev()) {
                    let (length, reach) = (length as i64, table.shape()[axis] as i64 / 2);
                    index[axis] =
                        (reach + (key % length - query % length).clamp(-reach, reach)) as usize;
                    (query, key) = (query / length, key / length);
                }
                index[3 - shape.len()] = head;
                Some(table.entry(index))
            }
            _ => None,
        }
    }

    /// The vectors that add up to a pair's value: `v`, and Shaw's.
    pub(super) fn values(
        &self,
        v: Vector<'a>,
        head: usize,
        distance: i64,
    ) -> impl Iterator<Item = Vector<'a>> {
        let added = match (self.scheme, self.operands.get(Input::ShawValues)) {
            (&Scheme::Shaw { left, right }, Some(table)) => {
                Some(table.matrix(0, head).row(table_row(distance, left, right)))
            }
            _ => None,
        };
        once(v).chain(added)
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
