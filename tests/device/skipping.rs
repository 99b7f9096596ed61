//! Kernels skip what padding masks hide, and gather keys that lie apart.

use fastrand::Rng;
use ndarray::{Array2, s};
use proptest::prelude::*;
use wgpu_attention::{Arrays, Attention, Input, Lengths, Pattern, Tiling};

use crate::support::{assert_right, cramped_engine, full_engine, noise, portable_engine, seeded};

/// Flags in stretches of up to some tiles, most of them padding.
fn stretches(random: &mut Rng, length: usize) -> Array2<bool> {
    let (mut left, mut flag) = (0, false);
    Array2::from_shape_simple_fn((2, length), || {
        if left == 0 {
            (left, flag) = ([1, 7, 40, 200][random.usize(..4)], random.u8(..3) == 0);
        }
        left -= 1;
        flag
    })
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn long_stretches_of_padding_change_no_result(
        seed: u64,
        queries in prop_oneof![1..3_usize, 60..300_usize],
        keys in 300..700_usize,
        kind in 0..5,
        device in 0..3_usize,
    ) {
        let mut random = Rng::with_seed(seed);
        let key_mask = stretches(&mut random, keys);
        let [k, v] = [1, 2].map(|salt| {
            let mut array = noise(&[2, 1, keys, 16], seed ^ salt);
            for ((item, key), _) in key_mask.indexed_iter().filter(|(_, is_there)| !**is_there) {
                array.slice_mut(s![item, .., key, ..]).fill(f32::NAN);
            }
            array
        });
        let mut arrays = Arrays::new(noise(&[2, 2, queries, 16], seed), k, v)
            .with(Input::KeyMask, key_mask)
            .with(Input::QueryMask, stretches(&mut random, queries));
        let pattern = match kind {
            0 | 1 => Pattern::full(),
            2 => Pattern::dilated_window(200, 200, random.usize(2..40)),
            3 => Pattern::window(9, 9) | Pattern::global((0..150).map(|_| random.usize(..keys))),
            _ => {
                arrays = arrays.lengths(Lengths::ring([random.u64(..5000), random.u64(..5000)]));
                Pattern::window(keys - queries, 0)
            }
        };
        let engines = [full_engine().with_tiling(Tiling::Cpu), portable_engine().with_tiling(Tiling::Gpu), cramped_engine().with_tiling(Tiling::Cpu)];
        assert_right(&engines[device], &Attention::new().causal(kind == 1).pattern(pattern), &arrays);
    }
}
