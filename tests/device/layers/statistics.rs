//! The peak and the sum of each softmax, and merging by them.

use std::ops::Range;

use ndarray::{Array2, ArrayD, Axis, array, s};
use wgpu_attention::Element::{F16, F32};
use wgpu_attention::{
    Arrays, Attention, Engine, Input, Kernel, Merge, Outputs, Position, Tensor, Tiling, reference,
};

use super::{download, poisoned, run};
use crate::support::{
    assert_close, assert_refused, cramped_engine, full_engine, noise, portable_engine, tolerance,
};

const ROWS: usize = 12;
const KEYS: usize = 300;

fn result(engine: &Engine) -> Outputs<Tensor> {
    Outputs::new(poisoned(engine, F32, &[2, 2, ROWS, 8]))
        .with_lse(poisoned(engine, F32, &[2, 2, ROWS]))
        .with_statistics(poisoned(engine, F32, &[2, 2, ROWS, 2]))
}

/// Rows 0 to 3 have a bias of -1e9 throughout, row 4 sees no key, and row 5 only the last.
fn arrays(stored: Range<usize>) -> Arrays<'static> {
    let mut bias = Array2::<f32>::zeros((ROWS, KEYS));
    bias.slice_mut(s![..4, ..]).fill(-1e9);
    bias.slice_mut(s![4..6, ..]).fill(f32::NEG_INFINITY);
    bias[[5, KEYS - 1]] = 0.0;
    // In f32 such a bias absorbs the products, and in the reference's f64 it does not.
    let mut q = noise(&[2, 2, ROWS, 8], 1);
    q.slice_mut(s![.., .., ..4, ..]).fill(0.0);
    let [k, v] =
        [2, 3].map(|seed| noise(&[2, 1, KEYS, 8], seed).slice_move(s![.., .., stored.clone(), ..]));
    Arrays::new(q, k, v).with(Input::Bias, bias)
}

/// Compares row by row, so that a peak of -1e9 widens no other row's tolerance.
fn assert_denominators(engine: &Engine, found: &Outputs<Tensor>, lse: &ArrayD<f64>) {
    let statistics = download(engine, found.statistics().unwrap());
    let rows = statistics.lanes(Axis(3)).into_iter().zip(download(engine, found.lse().unwrap()));
    for ((row, found), &expected) in rows.zip(lse) {
        let (peak, sum) = (f64::from(row[0]), f64::from(row[1]));
        assert_close("lse", &array![found], &array![expected], tolerance(F32));
        if expected <= -1e30 {
            assert!(peak <= -1e30 && sum == 0.0, "{row} for an empty row");
        } else {
            assert!((peak + sum.ln() - expected).abs() <= tolerance(F32), "{row} for {expected}");
        }
    }
}

fn check_merging(engine: &Engine, position: Position, sinks: Option<[f32; 2]>) {
    let whole = Attention::new().position(position);
    let with_sinks = |keys: Range<usize>| match sinks {
        Some(sinks) => arrays(keys).with(Input::Sinks, ndarray::arr1(&sinks)),
        None => arrays(keys),
    };
    let expected = reference::attend(&whole, &with_sinks(0..KEYS)).unwrap();
    let part = |keys: Range<usize>| {
        let arrays = with_sinks(keys.clone()).key_range(keys, KEYS);
        let (inputs, part) = (engine.upload_all(&arrays).unwrap(), result(engine));
        run(engine, engine.plan(&whole, &inputs, &part).unwrap().recording(&inputs, &part));
        part
    };
    let merge = |first: &Outputs<Tensor>, second: &Outputs<Tensor>, merged: &Outputs<Tensor>| {
        let merge = Merge::new(engine, first, second, merged).unwrap();
        run(engine, merge.recording(first, second, merged));
    };
    let [few, none, many, last] = [0..7, 7..7, 7..KEYS - 20, KEYS - 20..KEYS].map(part);
    let merged = result(engine);
    merge(&none, &few, &merged);
    merge(&merged, &many, &merged);
    merge(&merged, &last, &last);
    for found in [last, part(0..KEYS)] {
        let output = download(engine, found.output());
        assert_close("output", &output, &expected.output.view().into_dyn(), tolerance(F32));
        assert_denominators(engine, &found, &expected.lse.clone().into_dyn());
    }
}

#[test]
fn unequal_parts_merge_into_the_whole_under_a_huge_bias() {
    let staged = full_engine().with_kernel(Kernel::Staged);
    for engine in
        [&full_engine(), &portable_engine().with_tiling(Tiling::Gpu), &staged, &cramped_engine()]
    {
        check_merging(engine, Position::none(), None);
    }
}

#[test]
fn with_sinks_that_only_one_part_counts() {
    for sinks in [[1.5, f32::NEG_INFINITY], [-1e9, 30.0]] {
        check_merging(&full_engine(), Position::none(), Some(sinks));
    }
}

#[test]
fn with_slopes_that_the_bias_would_absorb() {
    check_merging(&full_engine(), Position::alibi_with_slopes([0.3, 0.01]), None);
}

#[test]
fn statistics_that_do_not_fit_are_refused() {
    let engine = &full_engine();
    let [first, second] = [result(engine), result(engine)];
    let by_lse = Outputs::new(second.output().clone()).with_lse(second.lse().unwrap().clone());
    let new = |first, second, merged| Merge::new(engine, first, second, merged);
    assert_refused(new(&first, &by_lse, &by_lse), "second_statistics: expected those");
    assert_refused(new(&by_lse, &by_lse, &first), "first_statistics: expected those");
    assert_refused(new(&by_lse, &by_lse, &by_lse), "first_statistics: expected those");
    let merge = new(&first, &second, &first).unwrap();
    assert_refused(merge.recording(&by_lse, &by_lse, &by_lse), "first_statistics: expected");

    let inputs = engine.upload_all(&arrays(0..KEYS)).unwrap();
    for (element, columns, message) in [
        (F16, 2, "statistics: expected f32, found f16"),
        (F32, 1, "statistics: expected [2, 2, 12, 2], found [2, 2, 12, 1]"),
    ] {
        let wrong =
            by_lse.clone().with_statistics(poisoned(engine, element, &[2, 2, ROWS, columns]));
        assert_refused(engine.plan(&Attention::new(), &inputs, &wrong), message);
        assert_refused(merge.recording(&first, &second, &wrong), message);
    }
}
