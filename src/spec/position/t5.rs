//! T5's buckets (Raffel et al.): one for each short distance, then logarithmically wider ones.

use num_bigint::BigUint;

use crate::error::{Error, Result};

/// Keeps the exact arithmetic quick. Published models have 32 to 320 buckets.
const MAX_BUCKETS: usize = 1 << 16;
/// Keeps an `f64` estimate of a bucket's edge within 1 of the truth.
const MAX_DISTANCE: u64 = 1 << 40;

/// The map from a distance `d = j - i` to a row of T5's table.
///
/// Edges are found in exact integers, since distances such as 16, 32 and 64 lie exactly on them.
///
/// ```
/// let buckets = wgpu_attention::position::T5Buckets::two_way(32, 128)?;
/// assert_eq!([-1000, -16, 0, 16].map(|d| buckets.bucket(d)), [15, 10, 0, 26]);
/// # Ok::<(), wgpu_attention::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct T5Buckets {
    two_way: bool,
    first_distances: Vec<u64>,
}

impl T5Buckets {
    /// The encoder's buckets: the first half for keys up to the query, the second for later keys.
    pub fn two_way(buckets: usize, max_distance: usize) -> Result<Self> {
        Self::new(true, buckets, max_distance)
    }

    /// The decoder's buckets: later keys all fall in bucket 0.
    pub fn one_way(buckets: usize, max_distance: usize) -> Result<Self> {
        Self::new(false, buckets, max_distance)
    }

    pub(crate) fn new(two_way: bool, buckets: usize, max_distance: usize) -> Result<Self> {
        let each_way = Self::check(two_way, buckets, max_distance)?;
        let exact = each_way / 2;
        let wide = each_way - exact;
        let first_distances = (0..each_way).map(|bucket| match bucket.checked_sub(exact) {
            None | Some(0) => bucket as u64,
            Some(edge) => first_distance(exact as u64, max_distance as u64, edge, wide),
        });
        Ok(Self { two_way, first_distances: first_distances.collect() })
    }

    /// Checks the settings, and returns the number of buckets for one direction.
    pub(crate) fn check(two_way: bool, buckets: usize, max_distance: usize) -> Result<usize> {
        let directions = if two_way { 2 } else { 1 };
        if !(directions..=MAX_BUCKETS).contains(&buckets) {
            let expected = format!("{directions} to {MAX_BUCKETS} buckets");
            return Err(Error::shape("t5_table", expected, buckets));
        }
        let exact = buckets / directions / 2;
        if max_distance <= exact || max_distance as u64 > MAX_DISTANCE {
            let expected = format!("more than {exact} for {buckets} buckets, and at most 2^40");
            return Err(Error::value("max_distance", expected, max_distance));
        }
        Ok(buckets / directions)
    }

    /// The bucket of a distance.
    pub fn bucket(&self, distance: i64) -> usize {
        let (first, magnitude) = match (distance > 0, self.two_way) {
            (true, true) => (self.first_distances.len(), distance.unsigned_abs()),
            (true, false) => (0, 0),
            (false, _) => (0, distance.unsigned_abs()),
        };
        first + self.first_distances.partition_point(|&edge| edge <= magnitude) - 1
    }

    /// For each bucket of one direction, the least `|d|` that falls in it or in a later one.
    pub fn first_distances(&self) -> &[u64] {
        &self.first_distances
    }

    /// How far to the left and to the right the bucket still changes.
    pub(crate) fn reach(&self) -> (u64, u64) {
        let last = self.first_distances.last().copied().unwrap_or(0);
        (last, if self.two_way { last.max(1) } else { 0 })
    }
}

/// The least `x` with `(x / exact)^edges >= (max_distance / exact)^edge`.
fn first_distance(exact: u64, max_distance: u64, edge: usize, edges: usize) -> u64 {
    let growth = max_distance as f64 / exact as f64;
    let estimate = exact as f64 * growth.powf(edge as f64 / edges as f64);
    let nearest = estimate.round();
    if (estimate - nearest).abs() > estimate * 1e-13 {
        return estimate.ceil() as u64;
    }
    let power = |base: u64, exponent: usize| BigUint::from(base).pow(exponent as u32);
    let nearest = nearest as u64;
    let reaches = power(nearest, edges) >= power(max_distance, edge) * power(exact, edges - edge);
    if reaches { nearest } else { nearest + 1 }
}
