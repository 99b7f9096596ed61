//! Attention over parts of the keys, merged, equals attention over them all.

use std::ops::Range;

use ndarray::{Array2, Array4, ArrayD, Axis, array, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, F16, F32};
use wgpu_attention::{
    Arrays, Engine, Input, Lengths, Merge, Outputs, Pattern, Tensor, Tiling, reference,
};

use super::schemes::{SCHEMES, under};
use super::{download, poisoned, run};
use crate::drawn::Scheme;
use crate::support::{
    assert_close, cramped_engine, full_engine, noise, portable_engine, seeded, tolerance,
};

fn result(engine: &Engine, element: Element, shape: &[usize]) -> Outputs<Tensor> {
    Outputs::new(poisoned(engine, element, shape))
        .with_lse(poisoned(engine, F32, &shape[..3]))
        .with_statistics(poisoned(engine, F32, &[&shape[..3], &[2]].concat()))
}

/// Statistics whose peaks are these log-sum-exps.
fn statistics(engine: &Engine, lse: &ArrayD<f32>) -> Tensor {
    let sums = ArrayD::ones(lse.shape());
    engine.upload(ndarray::stack![Axis(lse.ndim()), *lse, sums]).unwrap()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn merged_halves_equal_the_whole(
        scheme in prop::sample::select(&SCHEMES[..]),
        (queries, keys) in (prop_oneof![1 => Just(1), 5 => 5..30_usize], 1..50_usize),
        cut in any::<prop::sample::Index>(),
        offset in prop::option::weighted(0.7, -5..45_i64),
        window in prop::option::of((0..12_usize, 0..12_usize, 1..3_usize)),
        lengths in prop::option::of(any::<([prop::sample::Index; 2], bool)>()),
        document in prop::option::weighted(0.2, 3..20_usize),
        [causal, goes_by_position, is_in_place] in any::<[bool; 3]>(),
        are_narrowed in any::<[bool; 2]>(),
    ) {
        // Merging knows no scheme, so each has only one choice of sinks and of dropout, and one size
        // of few rows.
        let has_sinks = (scheme as usize).is_multiple_of(2);
        let dropout = if matches!(scheme, Scheme::T5 | Scheme::ShawWithValues) { 0.3 } else { 0.0 };
        let is_padded = keys >= 5 && lengths.is_some_and(|(_, is_padded)| is_padded);
        let (queries, offset) = if is_padded { (keys, None) } else { (queries, offset) };
        let lengths = lengths.map_or_else(Lengths::default, |(lengths, _)| {
            let lengths = lengths.map(|length| length.index(keys + 1));
            if is_padded { Lengths::padded(lengths) } else { Lengths::cached(lengths) }
        });
        let (positioned, tables) = under(scheme, 4, (8, 8));
        let mut pattern = window.map_or_else(Pattern::full, |(l, r, step)| Pattern::dilated_window(l, r, step));
        if goes_by_position {
            pattern = pattern | Pattern::global([keys / 3]) | Pattern::random(2, 7);
        }
        let whole = positioned.causal(causal).dropout(dropout).pattern(pattern);
        let whole = offset.into_iter().fold(whole, |whole, offset| whole.query_offset(offset));
        let (q, k, v) = (noise(&[2, 4, queries, 8], 1), noise(&[2, 2, keys, 8], 2), noise(&[2, 2, keys, 8], 3));
        let ids = document.map(|length| Array2::from_shape_fn((1, keys), |(_, key)| (key / length) as i64));
        let arrays = |stored: Range<usize>| {
            let [k, v] = [&k, &v].map(|array| array.slice(s![.., .., stored.clone(), ..]));
            let arrays = Arrays::new(&q, k, v).lengths(lengths.clone()).dropout_seed(7);
            let arrays = ids.iter().cloned().fold(arrays, Arrays::segment_ids);
            let arrays = tables.iter().fold(arrays, |all, (input, table)| all.with(*input, table));
            if has_sinks { arrays.with(Input::Sinks, noise(&[4], 4)) } else { arrays }
        };
        let expected = reference::attend(&whole, &arrays(0..keys)).unwrap();

        let cut = cut.index(keys + 1);
        for engine in [&full_engine(), &portable_engine().with_tiling(Tiling::Gpu)] {
            let parts = [(0..cut, are_narrowed[0]), (cut..keys, are_narrowed[1])];
            let [first, second] = parts.map(|(range, is_narrowed)| {
                let stored = if is_narrowed { range.clone() } else { 0..keys };
                let inputs = engine.upload_all(&arrays(stored).key_range(range, keys)).unwrap();
                let part = result(engine, F32, expected.output.shape());
                run(engine, engine.record(&whole, &inputs, &part));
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
            .with_statistics(statistics(engine, &ndarray::arr1(&lse).into_dyn()))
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
            .with_statistics(statistics(engine, &ndarray::arr1(&lse).into_dyn()))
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
        Outputs::new(engine.upload(output).unwrap()).with_statistics(statistics(engine, &lse))
    });
    let merged = Outputs::new(poisoned(engine, F16, &shape));
    let merge = Merge::new(engine, &first, &second, &merged).unwrap();
    run(engine, merge.recording(&first, &second, &merged));
    assert_close("output", &download(engine, merged.output()), &expected, tolerance(F16));
}
