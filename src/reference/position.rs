//! T5's buckets, ALiBi's slopes and the clipped tables, straight from their definitions.

use std::collections::BTreeMap;

use num_bigint::BigUint;

/// T5's buckets for one setting. It remembers its answers, since exact powers are slow.
#[derive(Default)]
pub(super) struct Buckets(BTreeMap<u64, usize>);

impl Buckets {
    pub(super) fn find(
        &mut self,
        distance: i64,
        two_way: bool,
        buckets: usize,
        max_distance: usize,
    ) -> usize {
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
    let steps: Vec<usize> = (1..n - e).collect();
    e + steps.partition_point(|&m| left >= power(max_distance, m) * power(e as u64, n - e - m))
}

pub(super) fn default_slope(head: usize, heads: usize) -> f64 {
    let (h, p) = (head as f64, f64::from(heads.ilog2()).exp2());
    let exponent = if h < p { -8.0 * (h + 1.0) / p } else { -4.0 * (2.0 * (h - p) + 1.0) / p };
    exponent.exp2()
}

/// `t = clamp(d, -left, right) + left`. A table has that many rows, so neither side is huge.
pub(super) fn table_row(distance: i64, left: usize, right: usize) -> usize {
    (distance.clamp(-(left as i64), right as i64) + left as i64) as usize
}
