//! Rotation gives the host's result, at any position.

use ndarray::{ArrayD, array};
use proptest::prelude::*;
use wgpu_attention::Element::{BF16, F16, F32};
use wgpu_attention::{Rotary, Rotation, Tensor};

use super::host::HostRotary;
use super::{download, noise_in, run};
use crate::placed::Arena;
use crate::support::{assert_close, cramped_engine, seeded, tolerance};

/// Some rows cross the points where 32-bit integers end.
fn positions() -> impl Strategy<Value = i64> {
    let around = prop::sample::select(vec![0, 1 << 17, 1 << 24, 1 << 31, 1 << 32, -1 << 32]);
    (around, -30..30_i64).prop_map(|(around, step)| around + step)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn at_small_and_large_positions(
        (element, in_quads) in prop::sample::select(vec![(F32, true), (F32, false), (F16, false), (BF16, true)]),
        positions in prop_oneof![4 => prop::collection::vec(positions(), 1..4), 1 => prop::collection::vec(positions(), 35)],
        (heads, rows, pairs, unturned) in (1..3_usize, 0..40_usize, 1..18_usize, 0..6_usize),
        base in prop::sample::select(vec![0.5, 1e4, 5e5]),
        [is_interleaved, is_given, is_in_place, is_shared] in any::<[bool; 4]>(),
        seed: u64,
    ) {
        let engine = &cramped_engine();
        let size = (2 * pairs + unturned).next_multiple_of(if in_quads { 4 } else { 1 });
        let host = HostRotary { is_interleaved, size: 2 * pairs, base };
        let rotary = if is_given { host.pairing().frequencies(host.frequencies()) } else { host.rotary() };
        let shape = [positions.len(), heads, rows, size];
        let positions = if is_shared { &positions[..1] } else { &positions };
        let array = noise_in(element, &shape, seed);
        let unrotated = array.values().into_dimensionality().unwrap().to_owned();
        let expected = host.rotate(unrotated, |item| positions[item % positions.len()]).into_dyn();

        let mut arena = Arena::new(seed, in_quads);
        let read = arena.place(&array);
        let written = if is_in_place { read } else { arena.reserve(element, &shape) };
        let input = Tensor::new(&arena.upload(engine), read);
        let output = if is_in_place { input.clone() } else { Tensor::new(&arena.upload(engine), written) };
        let rotation = Rotation::new(engine, &rotary, &input, &output).unwrap();
        run(engine, rotation.recording(&input, &output, positions));
        assert_close("output", &download(engine, &output), &expected, tolerance(element));
        arena.assert_untouched_outside(engine, output.buffer(), &[written]);
    }
}

#[test]
fn by_default_the_whole_head_turns_with_a_base_of_ten_thousand() {
    let engine = &cramped_engine();
    let heads = engine.upload(array![1_f32, 1.0, 0.0, 0.0]).unwrap();
    let rotation = Rotation::new(engine, &Rotary::split_half(), &heads, &heads).unwrap();
    run(engine, rotation.recording(&heads, &heads, &[100]));
    let expected: ArrayD<_> =
        array![100_f64.cos(), 1_f64.cos(), 100_f64.sin(), 1_f64.sin()].into_dyn();
    assert_close("output", &download(engine, &heads), &expected, 1e-6);
}
