//! The random draw. Stored seeds depend on it, so it must never change.
//!
//! It is spelled out here because general-purpose crates do not promise the same samples across
//! their releases.

use std::collections::BTreeSet;

/// Draws `count` of the ranks `0..candidates`, in ascending order, for one block of positions.
///
/// Rank `n` stands for the `n`th lowest candidate. This is Floyd's sampling algorithm.
pub(crate) fn draw_ranks(seed: u64, block: i64, candidates: u64, count: usize) -> Vec<u64> {
    let Some(first) = candidates.checked_sub(count as u64) else {
        return (0..candidates).collect();
    };
    let mut generator = SplitMix64(mix(mix(seed) ^ block as u64));
    let mut drawn = BTreeSet::new();
    for top in first..candidates {
        if !drawn.insert(generator.below(top + 1)) {
            drawn.insert(top);
        }
    }
    drawn.into_iter().collect()
}

struct SplitMix64(u64);

impl SplitMix64 {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        mix(self.0)
    }

    /// Uniform in `0..bound`: values past the last whole multiple of `bound` are drawn again.
    fn below(&mut self, bound: u64) -> u64 {
        let accepted = u64::MAX - u64::MAX % bound;
        loop {
            let value = self.next();
            if value < accepted {
                return value % bound;
            }
        }
    }
}

fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}
