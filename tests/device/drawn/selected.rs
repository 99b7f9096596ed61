//! Adds a selected part to drawn calls.

use fastrand::Rng;
use ndarray::Array4;
use proptest::prelude::*;

use super::{Drawn, VARIANTS, calls, calls_on};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Selected {
    pub(crate) rows: usize,
    pub(crate) block: usize,
    length: usize,
    /// A list serves all heads, those of a key head, or one.
    sharing: usize,
}

/// Lists of any shape. Each size of tile is another shader, so these are for two variants, one in each tiling.
pub(crate) fn on_any_lists() -> impl Strategy<Value = Drawn> {
    let rows = prop_oneof![3 => Just(1), 2 => 2..20_usize, 1 => 20..200_usize];
    let block =
        prop_oneof![3 => Just(1), 2 => 2..9_usize, 1 => Just(16), 1 => Just(64), 1 => 9..200_usize];
    let length = prop_oneof![1 => 0..2_usize, 6 => 2..12_usize, 2 => 12..90_usize];
    let variants = prop_oneof![calls_on(&VARIANTS[..1]), calls_on(&VARIANTS[2..3])];
    (variants, (rows, block, length, 0..3_usize), any::<bool>()).prop_map(with_part)
}

/// Every variant for many rows, with lists that fill the tiles which it has anyway.
pub(crate) fn on_wide_lists() -> impl Strategy<Value = Drawn> {
    let calls = calls().prop_filter("has many rows", |drawn| {
        drawn.variant.has_many_rows && drawn.lengths.0 >= 40 && drawn.lengths.1 >= 40
    });
    (calls, (40..90_usize, 33..70_usize, 1..5_usize, 0..3_usize), any::<bool>()).prop_map(with_part)
}

fn with_part((mut drawn, sizes, is_alone): (Drawn, (usize, usize, usize, usize), bool)) -> Drawn {
    let (rows, block, length, sharing) = sizes;
    drawn.parts.retain(|_| !is_alone);
    // A ring that has lost keys is refused.
    drawn.options[1] = false;
    Drawn { selected: Some(Selected { rows, block, length, sharing }), ..drawn }
}

impl Selected {
    /// With repeats, negative and stray entries, and empty lists. Some keys are far more popular than others.
    pub(crate) fn lists(&self, drawn: &Drawn) -> Array4<i32> {
        let ((batch, key_heads, group), (queries, keys)) = (drawn.planes, drawn.lengths);
        let (mut random, blocks) =
            (Rng::with_seed(drawn.seed ^ 2), keys.div_ceil(self.block) as i32);
        let groups = [1, key_heads, key_heads * group][self.sharing];
        let items = if random.u8(..3) == 0 { 1 } else { batch };
        let mut lists =
            Array4::from_elem((items, groups, queries.div_ceil(self.rows), self.length), -1);
        for mut list in lists.rows_mut() {
            let is_empty = random.u8(..8) == 0;
            list.iter_mut().filter(|_| !is_empty).for_each(|entry| {
                *entry = match random.u8(..12) {
                    0 => [-1, -7, i32::MIN, blocks, 1 << 26, 1 << 30][random.usize(..6)],
                    1..3 => 0,
                    _ => random.i32(0..=blocks),
                }
            });
        }
        lists
    }
}
