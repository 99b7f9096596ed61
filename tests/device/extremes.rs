//! Valid calls at the edges of the sizes and numbers that kernels handle.

use ndarray::{Array2, ArrayD, array};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Engine, Input, Kernel, Lengths, Pattern, Position, Tiling,
};

use crate::gradients::{assert_gradients, output_gradients};
use crate::support::{
    assert_right, both_tilings, full_engine, noise, portable_engine, self_attention,
};

fn kernels() -> [Engine; 3] {
    [
        full_engine(),
        portable_engine().with_tiling(Tiling::Gpu),
        full_engine().with_kernel(Kernel::Staged),
    ]
}

fn cross(planes: [usize; 2], queries: usize, keys: usize, sizes: [usize; 2]) -> Arrays<'static> {
    let [batch, heads] = planes;
    let array = |length, size, seed| noise(&[batch, heads, length, size], seed);
    Arrays::new(array(queries, sizes[0], 1), array(keys, sizes[0], 2), array(keys, sizes[1], 3))
}

#[test]
fn no_keys_give_zeros_and_no_queries_an_empty_result() {
    for engine in kernels() {
        let attend = |arrays| engine.attend_blocking(&Attention::new(), &arrays).unwrap();
        let no_keys = attend(cross([1, 2], 3, 0, [16, 16]));
        assert_eq!(no_keys.output, ndarray::Array4::<f32>::zeros((1, 2, 3, 16)));
        assert!(no_keys.lse.iter().all(|&lse| lse <= -1e30));
        assert_eq!(attend(cross([1, 2], 0, 3, [16, 16])).output.dim(), (1, 2, 0, 16));
        assert_eq!(attend(cross([0, 2], 3, 3, [16, 16])).output.dim(), (0, 2, 3, 16));
    }
    let weights = block_on(
        full_engine().attend_with_weights(&Attention::new(), &cross([1, 2], 3, 0, [16, 16])),
    );
    assert_eq!(weights.unwrap().weights.unwrap().dim(), (1, 2, 3, 0));
}

#[test]
fn head_sizes_off_the_usual_ones() {
    for sizes in [[1, 1], [80, 36]] {
        for engine in both_tilings() {
            assert_right(&engine, &Attention::new().causal(true), &cross([1, 1], 70, 75, sizes));
        }
    }
}

#[test]
fn the_cpu_tiling_without_subgroups() {
    let shaw = Attention::new().position(Position::shaw(3, 5));
    let arrays = cross([1, 2], 70, 75, [16, 16]).with(Input::ShawKeys, noise(&[9, 16], 4));
    assert_right(&portable_engine().with_tiling(Tiling::Cpu), &shaw, &arrays);
}

#[test]
fn unclipped_position_vectors_fill_several_tiles() {
    let (queries, keys) = (150, 203);
    let (left, right, distances) = (keys - 1, queries - 1, queries + keys - 1);
    let arrays = cross([1, 2], queries, keys, [16, 16]);
    let table = |seed| noise(&[2, distances, 16], seed);
    let shaw = arrays.clone().with(Input::ShawKeys, table(4)).with(Input::ShawValues, table(5));
    let xl = arrays
        .with(Input::XlKeys, table(4))
        .with(Input::XlContentBias, noise(&[2, 16], 5))
        .with(Input::XlPositionBias, noise(&[2, 16], 6));
    let calls = [(Position::shaw(left, right), shaw), (Position::transformer_xl(left, right), xl)];
    for (position, arrays) in calls {
        let attention = Attention::new().position(position).query_offset(53);
        for engine in both_tilings() {
            assert_right(&engine, &attention, &arrays);
        }
    }
}

#[test]
fn alibi_keeps_its_precision_where_every_visible_key_is_far() {
    let attention = Attention::new().position(Position::alibi_with_slopes([0.37, 0.011]));
    let padding = Array2::from_shape_fn((1, 9000), |(_, key)| key < 40);
    for engine in kernels() {
        assert_right(
            &engine,
            &attention.clone().query_offset(500_000_000),
            &self_attention(&[2, 40, 16]),
        );
        assert_right(
            &engine,
            &attention,
            &cross([1, 2], 3, 9000, [16, 16]).with(Input::KeyMask, padding.clone()),
        );
    }
}

#[test]
fn a_ring_stays_right_past_32_bits_of_position() {
    // Only distances matter, so the reference can stand at any multiple of the capacity.
    let attention = Attention::new().pattern(Pattern::window(20, 0)).position(Position::alibi());
    let arrays = cross([1, 2], 5, 32, [16, 16]);
    let expected =
        wgpu_attention::reference::attend(&attention, &arrays.clone().lengths(Lengths::ring([66])))
            .unwrap();
    for engine in kernels() {
        for length in [(1 << 32) + 2, (1 << 50) + 2] {
            let found = engine
                .attend_blocking(&attention, &arrays.clone().lengths(Lengths::ring([length])));
            crate::support::assert_matches(&found.unwrap(), &expected);
        }
    }
}

#[test]
fn softcaps_and_sinks_far_from_the_scores() {
    for engine in kernels() {
        for cap in [1e-3, 1e6] {
            let arrays = self_attention(&[3, 20, 16])
                .with(Input::Sinks, array![500.0, -500.0, f32::NEG_INFINITY]);
            assert_right(&engine, &Attention::new().softcap(cap), &arrays);
        }
    }
}

#[test]
fn patterns_and_tables_wider_than_any_input() {
    let most = usize::MAX;
    let patterns = [
        Pattern::window(most, most),
        Pattern::dilated_window(most, most, most) | Pattern::dilated_window(most, 1, 7),
        Pattern::random(most, 1) | Pattern::window(1, 1),
        Pattern::random_blocks(most, most, 1),
    ];
    let arrays = self_attention(&[2, 40, 16]);
    for pattern in patterns {
        assert_right(&full_engine(), &Attention::new().pattern(pattern), &arrays);
    }
    let t5 = Attention::new().position(Position::t5_two_way(1 << 30));
    assert_right(&full_engine(), &t5, &arrays.with(Input::T5Table, noise(&[32], 4)));
}

#[test]
fn lists_and_rows_longer_than_the_drivers_loop_limit() {
    // With zero queries the answer is a plain mean, which a loop that ended early would miss.
    let keys = 300_000;
    let values = ArrayD::from_shape_fn(vec![keys, 16], |at| at[0] as f32 / keys as f32);
    let arrays = Arrays::new(ArrayD::<f32>::zeros(vec![1, 16]), noise(&[keys, 16], 2), values);
    for engine in kernels() {
        assert_right(&engine, &Attention::new(), &arrays);
    }
    assert_right(&full_engine(), &Attention::new().pattern(Pattern::random(keys / 2, 1)), &arrays);
}

/// `.ci/run widths` repeats it with other subgroup sizes.
#[test]
fn shuffles_are_right_at_every_subgroup_width() {
    let shaw = Attention::new().position(Position::shaw(3, 5));
    let prompt = cross([1, 2], 70, 75, [16, 16]).with(Input::ShawKeys, noise(&[9, 16], 4));
    let on_cpu = full_engine().with_tiling(Tiling::Cpu);
    assert_right(&on_cpu, &shaw, &prompt);
    assert_gradients(&on_cpu, &shaw, &prompt, &output_gradients(&shaw, &prompt));
    assert_right(
        &full_engine().with_tiling(Tiling::Gpu),
        &Attention::new(),
        &cross([1, 2], 2, 300, [128, 128]),
    );
}
