//! The keys of the random parts, from candidates that are listed one by one.

use std::ops::RangeInclusive;

use super::pattern::{is_global, signed};
use crate::spec::{Attention, Batch, Part, draw_ranks};

/// For each random part, its block size and the blocks that it drew for one position, in order.
pub(super) struct Drawn(Vec<(i64, Vec<i64>)>);

impl Drawn {
    pub(super) fn new(attention: &Attention, position: i64, keys: i64) -> Self {
        let draws = attention.pattern.parts.iter().filter_map(|part| {
            let &Part::Random { count, block, seed } = part else { return None };
            let size = signed(block);
            let own_block = position.div_euclid(size);
            let candidates = candidates(attention, own_block, size, keys);
            let ranks = draw_ranks(seed, own_block, candidates.len() as u64, count);
            Some((size, ranks.into_iter().map(|rank| candidates[rank as usize]).collect()))
        });
        Self(draws.collect())
    }

    pub(super) fn contains(&self, key: i64) -> bool {
        self.0.iter().any(|(size, blocks)| blocks.binary_search(&(key / size)).is_ok())
    }
}

/// The key blocks in which `causal` allows some pair, and windows and token lists name none.
fn candidates(attention: &Attention, own_block: i64, size: i64, keys: i64) -> Vec<i64> {
    let positions = own_block * size..=own_block * size + size - 1;
    let is_candidate = |&block: &i64| {
        let keys = block * size..=(block * size + size).min(keys) - 1;
        let is_allowed = !attention.causal || keys.start() <= positions.end();
        is_allowed && !attention.pattern.parts.iter().any(|part| excludes(part, &positions, &keys))
    };
    (0..(keys + size - 1) / size).filter(is_candidate).collect()
}

/// Whether `part` is a window or a token list that names some pair, global rows aside.
fn excludes(part: &Part, positions: &RangeInclusive<i64>, keys: &RangeInclusive<i64>) -> bool {
    // The least and greatest distance, when both ends are counted in blocks of `size`.
    let distances = |size: i64| {
        let block = |position: &i64| position.div_euclid(size);
        (block(keys.start()) - block(positions.end()), block(keys.end()) - block(positions.start()))
    };
    match *part {
        Part::Window { left, right, dilation } => {
            let ((least, greatest), dilation) = (distances(1), signed(dilation));
            let last_multiple = greatest.div_euclid(dilation).min(signed(right));
            last_multiple >= -signed(left) && last_multiple * dilation >= least
        }
        Part::BlockWindow { size, each_side } => {
            let (least, greatest) = distances(signed(size));
            least <= signed(each_side) && greatest >= -signed(each_side)
        }
        Part::Global(_) | Part::LeadingGlobal(_) => {
            keys.clone().any(|key| is_global(part, &Batch::default(), 0, key))
        }
        _ => false,
    }
}
