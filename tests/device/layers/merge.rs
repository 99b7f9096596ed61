//! Attention over parts of the keys, merged, equals attention over them all.

use std::ops::Range;

use ndarray::{Array4, ArrayD, Axis, array, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, F16, F32};
use wgpu_attention::{
    Arrays, Attention, Coverage, Engine, Input, Merge, Outputs, Pattern, Tensor, Tiling, reference,
};

use super::schemes::{SCHEMES, position};
use super::{download, poisoned, run};
use crate::support::{
    assert_close, cramped_engine, full_engine, noise, portable_engine, seeded, tolerance,
};

fn result(engine: &Engine, element: Element, shape: &[usize]) -> Outputs<Tensor> {
    Outputs::new(poisoned(engine, element, shape)).with_lse(poisoned(engine, F32, &shape[..3]))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn merged_halves_equal_the_whole(
        scheme in prop::sample::select(&SCHEMES[..]),
        (queries, keys) in (prop_oneof![1 => Just(1), 5 => 5..30_usize], 1..50_usize),
        cut in any::<prop::sample::Index>(),
        offset in -5..45_i64,
        window in prop::option::of((0..12_usize, 0..12_usize, 1..3_usize)),
        [causal, goes_by_position, is_in_place] in any::<[bool; 3]>(),
    ) {
        // Merging knows no scheme, so each has only one choice of sinks, and one size of few rows.
        let has_sinks = (scheme as usize).is_multiple_of(2);
        let (position, tables) = position(scheme, 4, (8, 8));
        let mut pattern = window.map_or_else(Pattern::full, |(l, r, step)| Pattern::dilated_window(l, r, step));
        if goes_by_position {
            pattern = pattern | Pattern::global([keys / 3]) | Pattern::random(2, 7);
        }
        let whole = Attention::new().position(position).causal(causal).query_offset(offset).pattern(pattern);
        let (q, k, v) = (noise(&[2, 4, queries, 8], 1), noise(&[2, 2, keys, 8], 2), noise(&[2, 2, keys, 8], 3));
        let arrays = |keys: Range<usize>, has_sinks: bool| {
            let [k, v] = [&k, &v].map(|array| array.slice(s![.., .., keys.clone(), ..]));
            let arrays = tables.iter().fold(Arrays::new(&q, k, v), |all, (input, table)| all.with(*input, table));
            if has_sinks { arrays.with(Input::Sinks, noise(&[4], 4)) } else { arrays }
        };
        let all = arrays(0..keys, has_sinks);
        let expected = reference::attend(&whole, &all).unwrap();

        let mask = Coverage::of(&whole, &all.layouts().unwrap()).unwrap().mask(0, 0).unwrap();
        let cut = cut.index(keys + 1);
        for engine in [&full_engine(), &portable_engine().with_tiling(Tiling::Gpu)] {
            let [first, second] = [(0..cut, has_sinks), (cut..keys, false)].map(|(keys, has_sinks)| {
                let mut attention = whole.clone().query_offset(offset - keys.start as i64);
                if goes_by_position {
                    let columns = mask.slice(s![.., keys.clone()]).to_owned();
                    attention = attention.pattern(Pattern::mask(columns.insert_axis(Axis(0)).insert_axis(Axis(0))));
                }
                let inputs = engine.upload_all(&arrays(keys, has_sinks)).unwrap();
                let part = result(engine, F32, expected.output.shape());
                run(engine, engine.plan(&attention, &inputs, &part).unwrap().recording(&inputs, &part));
                part
            });
            let merged = if is_in_place { first.clone() } else { result(engine, F32, expected.output.shape()) };
            run(engine, Merge::new(engine, &first, &second, &merged).unwrap().recording(&first, &second, &merged));
            assert_close("output", &download(engine, merged.output()), &expected.output.view().into_dyn(), tolerance(F32));
            assert_close("lse", &download(engine, merged.lse().unwrap()), &expected.lse.view().into_dyn(), tolerance(F32));
        }
    }
}

#[test]
fn empty_and_far_smaller_parts_leave_no_trace() {
    let engine = &full_engine();
    let part = |output: [f32; 4], lse: [f32; 4]| {
        let output = Array4::from_shape_vec((1, 1, 4, 1), output.to_vec()).unwrap();
        Outputs::new(engine.upload(output).unwrap())
            .with_lse(engine.upload(ndarray::arr1(&lse)).unwrap())
    };
    let first = part([f32::NAN, 2.0, f32::NAN, 4.0], [f32::NEG_INFINITY, 3e4, -1e30, -2e4]);
    let second = part([5.0, 6.0, f32::INFINITY, f32::NAN], [-1.0, -3e4, -3e38, -1e30]);
    let merged = result(engine, F32, &[1, 1, 4, 1]);
    let merge = Merge::new(engine, &first, &second, &merged).unwrap();
    run(engine, merge.recording(&first, &second, &merged));
    let flat = |tensor| download(engine, tensor).into_flat();
    assert_close("output", &flat(merged.output()), &array![5.0, 2.0, 0.0, 4.0], 1e-6);
    assert_close("lse", &flat(merged.lse().unwrap()), &array![-1.0, 3e4, -1e30, -2e4], 1e-7);
}

#[test]
fn a_spoiled_part_spoils_the_merged_row() {
    let engine = &full_engine();
    let part = |lse: [f32; 4]| {
        Outputs::new(engine.upload(Array4::<f32>::ones((1, 1, 4, 1))).unwrap())
            .with_lse(engine.upload(ndarray::arr1(&lse)).unwrap())
    };
    let first = part([f32::NAN, 500.0, f32::NEG_INFINITY, 0.0]);
    let second = part([0.0, -f32::NAN, f32::NAN, f32::NEG_INFINITY]);
    let merged = result(engine, F32, &[1, 1, 4, 1]);
    let merge = Merge::new(engine, &first, &second, &merged).unwrap();
    run(engine, merge.recording(&first, &second, &merged));
    for tensor in [merged.output(), merged.lse().unwrap()] {
        let found = download(engine, tensor).into_flat();
        assert_eq!(found.mapv(f32::is_nan), array![true, true, true, false]);
    }
}

#[test]
fn into_half_precision_at_an_odd_size_under_lowered_limits() {
    let (engine, shape) = (&cramped_engine(), [2, 3, 401, 7]);
    let parts = [1, 2].map(|seed| (noise(&shape, seed), noise(&shape[..3], seed + 2)));
    let weighted = |(output, lse): &(ArrayD<f32>, ArrayD<f32>)| {
        let weight = lse.mapv(|lse| f64::from(lse).exp()).insert_axis(Axis(3));
        (output.mapv(f64::from) * &weight, weight)
    };
    let [(one, its_weight), (other, other_weight)] = parts.each_ref().map(weighted);
    let expected = (one + other) / (its_weight + other_weight);

    let [first, second] = parts.map(|(output, lse)| {
        Outputs::new(engine.upload(output).unwrap()).with_lse(engine.upload(lse).unwrap())
    });
    let merged = Outputs::new(poisoned(engine, F16, &shape));
    let merge = Merge::new(engine, &first, &second, &merged).unwrap();
    run(engine, merge.recording(&first, &second, &merged));
    assert_close("output", &download(engine, merged.output()), &expected, tolerance(F16));
}
