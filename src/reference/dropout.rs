//! Which weights dropout keeps.

use super::pattern::Query;
use super::stream::Key;
use crate::error::Result;
use crate::spec::{Arrays, Attention};

#[derive(Clone, Copy)]
pub(super) struct Dropout {
    rate: f64,
    seed: u64,
}

impl Dropout {
    /// `None` for a call that drops nothing.
    pub(super) fn of(attention: &Attention, arrays: &Arrays) -> Result<Option<Self>> {
        let seed = attention.needed_seed(arrays.dropout_seed)?;
        Ok(seed.map(|seed| Self { rate: attention.dropout.0.into(), seed }))
    }

    /// What a weight is multiplied by: 0, or `1 / (1 - rate)`.
    pub(super) fn factor(self, query: &Query, head: usize, key: Key) -> f64 {
        let draw = draw(self.seed, query.item, head, query.position, key.position);
        let threshold = (self.rate * 2_f64.powi(32)).floor();
        if f64::from(draw) >= threshold { 1.0 / (1.0 - self.rate) } else { 0.0 }
    }
}

/// A row has two words of state, since among millions of rows some would share a single word.
fn draw(seed: u64, item: usize, head: usize, i: i64, j: i64) -> u32 {
    let (mut a, mut b) = (0x9e37_79b9_u32, 0x7f4a_7c15_u32);
    for word in [seed as u32, (seed >> 32) as u32, item as u32, head as u32, i as u32] {
        a = mix(a ^ word);
        b = mix(b.wrapping_add(word));
    }
    mix(mix(a ^ j as u32) ^ b)
}

/// MurmurHash3's finaliser.
fn mix(mut x: u32) -> u32 {
    x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
    x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
    x ^ (x >> 16)
}
