//! A cast rounds as the host does, at any strides.

use ndarray::{Array1, array};
use proptest::prelude::*;
use wgpu_attention::Element::{BF16, F16, F32, I32};
use wgpu_attention::{Cast, HostTensor, Layout, Tensor};

use super::{download, noise_in, poisoned, run};
use crate::placed::Arena;
use crate::support::{assert_refused, cramped_engine, full_engine, portable_engine, seeded};

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn between_any_types_and_strides(
        [from, to] in [prop::sample::select(vec![F32, F16, BF16]), prop::sample::select(vec![F32, F16, BF16])],
        shape in prop_oneof![4 => prop::collection::vec(0..12_usize, 1..5), 1 => Just(vec![70_001])],
        seed: u64,
    ) {
        let (engine, array) = (&cramped_engine(), noise_in(from, &shape, seed));
        let (mut first, mut second) = (Arena::new(seed, false), Arena::new(!seed, false));
        let (read, written) = (first.place(&array), second.reserve(to, &shape));
        let (input, output) = (Tensor::new(&first.upload(engine), read), Tensor::new(&second.upload(engine), written));
        run(engine, Cast::new(engine, &input, &output).unwrap().recording(&input, &output));
        prop_assert_eq!(download(engine, &output), array.cast(to).values().to_owned());
        second.assert_untouched_outside(engine, output.buffer(), &[written]);
    }
}

#[test]
fn ties_go_to_even_and_the_largest_numbers_to_infinity() {
    let ties = [
        1.0 + 2_f32.powi(-11),
        1.0 + 3.0 * 2_f32.powi(-11),
        1.0 + 2_f32.powi(-8),
        1.0 + 3.0 * 2_f32.powi(-8),
    ];
    let values = Array1::from_iter(ties.into_iter().chain([
        65_519.0,
        65_520.0,
        f32::MAX,
        f32::NEG_INFINITY,
    ]));
    for engine in [&full_engine(), &portable_engine()] {
        for element in [F16, BF16] {
            let cast = |values: &Array1<f32>| {
                let (input, output) = (
                    engine.upload(values).unwrap(),
                    engine.allocate(Layout::new(element, [values.len()])).unwrap(),
                );
                run(engine, Cast::new(engine, &input, &output).unwrap().recording(&input, &output));
                download(engine, &output)
            };
            assert_eq!(cast(&values), HostTensor::from(&values).cast(element).values());
            assert!(cast(&array![f32::NAN])[0].is_nan());
        }
    }
}

#[test]
fn bad_input_is_named() {
    let engine = &full_engine();
    let (input, other) = (poisoned(engine, F32, &[4, 8]), poisoned(engine, F16, &[4, 8]));
    assert_refused(Cast::new(engine, &input, Layout::new(F16, [8, 4])), "output");
    assert_refused(Cast::new(engine, Layout::new(I32, [4, 8]), &input), "input");
    let cast = Cast::new(engine, &input, &other).unwrap();
    assert_refused(cast.recording(&other, &other), "input");
    assert_refused(cast.recording(&input, &input.with_layout(*other.layout())), "output");
}
