//! The matrices behind a call, for some of its rows.

use std::collections::BTreeMap;

use ndarray::{Array4, s};

use crate::error::{Error, Result};

/// Scores and weights, each `[B, H, rows, Lk]`. `Engine::inspect` makes one.
///
/// Scores are given for hidden pairs too, and before `softcap` and `bias`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inspection {
    /// `scale * q·k`, with any content bias of the position scheme added to `q`.
    pub content: Array4<f32>,
    /// What the position scheme adds: a bias by distance, or the scaled products with its
    /// position vectors.
    pub position: Array4<f32>,
    /// The weights after the softmax.
    pub weights: Array4<f32>,
    /// For each batch item, the position of the first row and the number of keys that it has had.
    pub(crate) places: Vec<(i64, i64)>,
}

impl Inspection {
    /// For each distance `j - i` at which a head has pairs, their mean weight, over rows and items.
    pub fn mean_weight_by_distance(&self, head: usize) -> Result<BTreeMap<i64, f64>> {
        let (_, heads, _, slots) = self.weights.dim();
        if head >= heads {
            return Err(Error::value("head", format!("one of 0..{heads}"), head));
        }
        let mut totals = BTreeMap::<i64, (f64, f64)>::new();
        let items = self.weights.slice(s![.., head, .., ..]);
        for (weights, &(first, length)) in items.outer_iter().zip(&self.places) {
            for (position, row) in (first..).zip(weights.outer_iter()) {
                for key in (length - slots as i64).max(0)..length {
                    let (sum, count) = totals.entry(key - position).or_default();
                    *sum += f64::from(row[(key % slots as i64) as usize]);
                    *count += 1.0;
                }
            }
        }
        Ok(totals.into_iter().map(|(distance, (sum, count))| (distance, sum / count)).collect())
    }
}
