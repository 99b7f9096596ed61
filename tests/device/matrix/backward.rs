//! The backward pass on matrices.

use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::{
    Arrays, Attention, Element, Gradients, HostTensor, Input, Layout, OutputGradients, Outputs,
    Position, Tiling, reference,
};

use super::{AUTO, calls_on_matrices, halves, on_matrices, pinned, rounded_vectors, sparse_call};
use crate::drawn::{on_any_lists, on_wide_lists, packed, with_stray};
use crate::gradients::{assert_gradients_are, properties as gradients};
use crate::properties::check;
use crate::support::{assert_close, noise, seeded, tolerance};

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_gradient_vectors_rounded_to_f16() {
    let mut checked = 0;
    rounded_vectors(&["gradients"], |name, case, arrays| {
        let given = case.output_gradients().unwrap();
        let rounded = OutputGradients::new(given.output().cast(Element::F16));
        let given = given.lse().cloned().into_iter().fold(rounded, OutputGradients::with_lse);
        assert_gradients(name, case.attention(), &arrays, &given, 1.0);
        checked += 1;
    });
    assert!(checked > 0);
}

/// Each gradient, times `scale`, is within the tolerance, and came from the matrix kernel.
#[track_caller]
fn assert_gradients(
    name: &str,
    attention: &Attention,
    arrays: &Arrays<'_>,
    given: &OutputGradients<HostTensor<'_>>,
    scale: f32,
) {
    let (engine, wanted) = (AUTO.with_tiling(Tiling::Matrix), arrays.differentiable());
    let inputs = arrays.try_map(|_, array| engine.upload(array)).unwrap();
    let shape = attention.shape(&inputs).unwrap();
    let floats = |shape: &[usize]| {
        engine.allocate(Layout::from_shape(Element::F32, shape).unwrap()).unwrap()
    };
    let outputs =
        Outputs::new(floats(&shape.output())).with_statistics(floats(&shape.statistics()));
    let upload = |array| engine.upload(array).unwrap();
    let uploaded = OutputGradients::new(upload(given.output()));
    let uploaded = given.lse().map(upload).into_iter().fold(uploaded, OutputGradients::with_lse);
    let expected = if name.starts_with("custom_") {
        // The reference cannot run WGSL. The portable kernel is held to this file's own gradients.
        let found = AUTO
            .with_tiling(Tiling::Gpu)
            .gradients_blocking(attention, arrays, given, &wanted)
            .unwrap();
        found.iter().fold(Gradients::<ndarray::ArrayD<f64>>::new(), |all, (input, own)| {
            all.with(input, own.mapv(f64::from))
        })
    } else {
        reference::gradients(attention, arrays, given, &wanted).unwrap()
    };
    let gradients = expected
        .iter()
        .fold(Gradients::new(), |all, (input, own)| all.with(input, floats(own.shape())));

    let forward = engine.plan(attention, &inputs, &outputs).unwrap();
    let backward =
        engine.plan_backward(attention, &inputs, &outputs, &uploaded, &gradients).unwrap();
    assert_eq!(backward.tiles(), ["matrix"], "{name}");
    let (forward, saved) = forward.saving(&inputs, &outputs).unwrap();
    let backward = backward.recording(&saved, &uploaded, &gradients).unwrap();
    block_on(engine.submit(&forward.then(backward))).unwrap();
    for (input, expected) in expected.iter() {
        let found: ndarray::ArrayD<f32> =
            block_on(engine.download(gradients.get(input).unwrap())).unwrap();
        let what = format!("{} of {name}", input.name());
        let scale = if input == Input::V { 1.0 } else { scale };
        assert_close(
            &what,
            &(found * scale),
            &(expected * f64::from(scale)),
            2.0 * tolerance(Element::F16),
        );
    }
}

/// The pairs' gradients here are about 1e-9 and 1e7, and grow along the sequence.
#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_of_pairs_need_not_fit_f16() {
    let growth =
        ndarray::Array::from_shape_fn((150, 1), |(row, _)| (row as f32 / 20.0 - 7.5).exp());
    for (size, scale) in [(1e-3, 1e10), (3e4, 1.0)] {
        let grown =
            |seed| HostTensor::from(noise(&[2, 150, 16], seed) * &growth * size).cast(Element::F16);
        let arrays = Arrays::new(halves(&[2, 150, 16], 1), halves(&[2, 150, 16], 2), grown(3));
        assert_gradients(
            "noise",
            &Attention::new(),
            &arrays,
            &OutputGradients::new(grown(4)),
            scale,
        );
    }
}

#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_are_the_same_twice() {
    let arrays =
        Arrays::new(halves(&[4, 70, 16], 1), halves(&[2, 90, 16], 2), halves(&[2, 90, 16], 3));
    let (causal, given) =
        (Attention::new().causal(true), OutputGradients::new(halves(&[4, 70, 16], 4)));
    let engine = AUTO.with_tiling(Tiling::Matrix);
    let [first, second] = [(); 2].map(|()| {
        engine.gradients_blocking(&causal, &arrays, &given, &arrays.differentiable()).unwrap()
    });
    assert!(first.iter().eq(second.iter()));
}

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_gradients_at_head_size_128() {
    let arrays =
        Arrays::new(halves(&[4, 70, 128], 1), halves(&[2, 90, 128], 2), halves(&[2, 90, 128], 3));
    let given = OutputGradients::new(halves(&[4, 70, 128], 4));
    assert_gradients("noise", &Attention::new().causal(true), &arrays, &given, 1.0);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_gradients(drawn in calls_on_matrices()) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_selected_keys(drawn in on_matrices(on_wide_lists())) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }

    /// Small tiles take the portable kernel, beside those on matrices.
    #[test]
    #[ignore = "needs cooperative matrices"]
    fn slow_drawn_lists_of_any_shape(drawn in on_matrices(on_any_lists())) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn slow_drawn_packed_sequences(drawn in packed(calls_on_matrices())) {
        let engine = AUTO.with_tiling(Tiling::Matrix);
        check(&engine, &drawn, false);
        gradients::check(&engine, &drawn, true);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_gradients_with_nan_or_infinity(drawn in with_stray(calls_on_matrices(), gradients::STRAYS_IN)) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }
}

#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_overflow_to_infinity() {
    crate::not_finite::vectors::check_overflow(&AUTO.with_tiling(Tiling::Matrix));
}

/// The weights that matrices round would spoil the gradients as a rounded output does.
#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_of_values_with_a_large_common_part() {
    let v = HostTensor::from(noise(&[2, 40, 16], 3) + 300.0).cast(Element::F16);
    let arrays = Arrays::new(halves(&[2, 40, 16], 1), halves(&[2, 40, 16], 2), v);
    let (causal, given) =
        (Attention::new().causal(true), OutputGradients::new(halves(&[2, 40, 16], 4)));
    let expected =
        reference::gradients(&causal, &arrays, &given, &arrays.differentiable()).unwrap();
    let engine = AUTO.with_tiling(Tiling::Matrix);
    assert_gradients_are(&engine, &causal, &arrays, &given, &expected, Element::F16);
}

/// All of a row's keys share a bucket, so the table's gradient is 0, and shows the errors of all rows.
#[test]
#[ignore = "needs cooperative matrices"]
fn a_tables_gradient_does_not_gather_the_rounding_of_weights() {
    let arrays =
        Arrays::new(halves(&[2, 3000, 16], 1), halves(&[2, 6, 16], 2), halves(&[2, 6, 16], 3));
    let arrays = arrays.with(Input::T5Table, noise(&[8, 2], 4));
    let far = Attention::new().position(Position::t5_one_way(20)).query_offset(100);
    assert_gradients(
        "far rows",
        &far,
        &arrays,
        &OutputGradients::new(halves(&[2, 3000, 16], 5)),
        1.0,
    );
}

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_gradients_on_matrices_of_side_16() {
    let engine = pinned("side 16, 32 keys");
    let (sparse, arrays) = sparse_call(16);
    let given = OutputGradients::new(halves(&[4, 70, 16], 4));
    let expected =
        reference::gradients(&sparse, &arrays, &given, &arrays.differentiable()).unwrap();
    assert_gradients_are(&engine, &sparse, &arrays, &given, &expected, Element::F16);
    let mut backward =
        engine.shaders().into_iter().filter(|(name, _)| name.contains("backward_matrix"));
    assert!(backward.any(|(_, source)| source.contains("coop_mat16x16")));
}
