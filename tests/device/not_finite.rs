//! NaN and infinity show in every result that depends on them, and in no other.

use std::ops::Range;

use ndarray::{Array2, ArrayD, ArrayViewD, Axis, Slice, s};
use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::{
    Arrays, Attention, Custom, Element, Engine, Gradients, HostTensor, Input, Kernel, Layout,
    OutputGradients, Outputs, Position, reference,
};

use crate::drawn::{calls, with_stray};
use crate::gradients::{output_gradients, properties};
use crate::support::{
    assert_alike, assert_close, both_tilings, noise, seeded, self_attention, tolerance,
};

const PROJECTIONS: [Input; 3] = [Input::Q, Input::K, Input::V];

/// Every fused family that suits the call's rows, and the staged kernel.
fn kernels() -> [Engine; 3] {
    let [cpu, gpu] = both_tilings();
    [cpu, gpu.with_kernel(Kernel::Staged), gpu]
}

/// The tokens in `spoiled` are all NaN, and the others are as `clean` has them.
#[track_caller]
fn assert_spoiled(
    what: &str,
    found: ArrayViewD<'_, f32>,
    clean: &ArrayD<f64>,
    spoiled: Range<usize>,
) {
    let mut expected = clean.clone();
    expected.slice_axis_mut(Axis(2), Slice::from(spoiled)).fill(f64::NAN);
    assert_alike(what, &found, &expected, tolerance(Element::F32));
}

proptest! {
    #![proptest_config(seeded(300))]

    /// In `gradients::properties` it would run beside its twin, and both would compile each shader.
    #[test]
    fn drawn_gradients(drawn in with_stray(calls(), properties::STRAYS_IN)) {
        properties::check(&drawn.engine(), &drawn, true);
    }
}

#[cfg(feature = "case")]
pub(crate) mod vectors {
    use wgpu_attention::case::Case;

    use super::*;

    pub(crate) fn read(name: &str) -> Case {
        let path = crate::files::vector(&format!("not_finite/{name}"));
        Case::from_bytes(&std::fs::read(path).unwrap()).unwrap()
    }

    fn without_nan(array: &HostTensor<'_>) -> HostTensor<'static> {
        array.values().mapv(|value| if value.is_nan() { 0.5 } else { value }).into()
    }

    /// `spoiled` has the tokens that are NaN in the output, and in the gradients of `q`, `k` and `v`.
    fn check(name: &str, spoiled: [Range<usize>; 4]) {
        let case = read(name);
        let (attention, arrays, given) =
            (case.attention(), case.arrays(), case.output_gradients().unwrap());
        let clean = arrays.map(|_, array| without_nan(array));
        let output = reference::attend(attention, &clean).unwrap().output.into_dyn();
        let clean_given = OutputGradients::new(without_nan(given.output()));
        let gradients =
            reference::gradients(attention, &clean, &clean_given, &PROJECTIONS).unwrap();
        let assert_right = |found: ArrayD<f32>, of_inputs: [ArrayD<f32>; 3]| {
            assert_spoiled("output", found.view(), &output, spoiled[0].clone());
            for ((input, found), spoiled) in
                PROJECTIONS.into_iter().zip(of_inputs).zip(&spoiled[1..])
            {
                assert_spoiled(
                    input.name(),
                    found.view(),
                    gradients.get(input).unwrap(),
                    spoiled.clone(),
                );
            }
        };
        for engine in kernels() {
            let found = engine.gradients_blocking(attention, arrays, given, &PROJECTIONS).unwrap();
            let output = engine.attend_blocking(attention, arrays).unwrap().output;
            assert_right(
                output.into_dyn(),
                PROJECTIONS.map(|input| found.get(input).unwrap().clone()),
            );
        }
        let narrow = |wide: &ArrayD<f64>| wide.mapv(|value| value as f32);
        let found = reference::gradients(attention, arrays, given, &PROJECTIONS).unwrap();
        let output = reference::attend(attention, arrays).unwrap().output.into_dyn();
        assert_right(narrow(&output), PROJECTIONS.map(|input| narrow(found.get(input).unwrap())));
    }

    #[test]
    fn a_key_spoils_the_rows_that_see_it_and_all_that_they_see() {
        check("nan_key", [10..40, 10..40, 0..40, 0..40]);
    }

    #[test]
    fn a_value_spoils_no_earlier_row_and_no_gradient_of_a_value() {
        check("nan_hidden_value", [37..40, 37..40, 0..40, 0..0]);
    }

    #[test]
    fn a_gradient_stays_in_its_document() {
        check("nan_in_one_document", [0..0, 20..21, 13..21, 13..21]);
    }

    pub(crate) fn check_overflow(engine: &Engine) {
        let case = read("overflow");
        let (attention, arrays, given) =
            (case.attention(), case.arrays(), case.output_gradients().unwrap());
        let expected = reference::gradients(attention, arrays, given, &PROJECTIONS).unwrap();
        let found = engine.gradients_blocking(attention, arrays, given, &PROJECTIONS).unwrap();
        assert!(found.get(Input::V).unwrap().iter().any(|gradient| gradient.is_infinite()));
        for (input, expected) in expected.iter() {
            let rounded = expected.mapv(|wide| wgpu_attention::half::f16::from_f64(wide).to_f64());
            assert_alike(
                input.name(),
                found.get(input).unwrap(),
                &rounded,
                2.0 * tolerance(Element::F16),
            );
        }
    }

    #[test]
    fn a_gradient_past_the_largest_f16_is_infinite() {
        both_tilings().iter().for_each(check_overflow);
    }
}

#[test]
fn an_output_past_the_largest_f16_is_infinite() {
    let [q, k] = [1, 2].map(|seed| HostTensor::from(noise(&[20, 16], seed)).cast(Element::F16));
    let v = Array2::from_shape_fn((20, 16), |(_, column)| [7e4, -7e4, 6e4_f32][column % 3]);
    for engine in kernels() {
        let found =
            engine.attend_blocking(&Attention::new(), &Arrays::new(&q, &k, &v)).unwrap().output;
        for ((.., column), &found) in found.indexed_iter() {
            assert_eq!(found, [f32::INFINITY, f32::NEG_INFINITY, 6e4][column % 3]);
        }
    }
}

#[test]
fn a_score_function_that_returns_nan_spoils_its_row() {
    let custom = Custom::new().tensor("added", Input::User0);
    let custom = custom.score("return score + user_added(i, j);").derivative("return 1.0;");
    let (attention, plain) = (Attention::new().causal(true), self_attention(&[1, 1, 40, 16]));
    let given = OutputGradients::new(noise(&[1, 1, 40, 16], 4));
    let output = reference::attend(&attention, &plain).unwrap().output.into_dyn();
    let gradients = reference::gradients(&attention, &plain, &given, &PROJECTIONS).unwrap();
    let attention = attention.custom(custom);
    for stray in [f32::NAN, -f32::NAN, f32::INFINITY] {
        let mut added = Array2::<f32>::zeros((40, 40));
        // Row 3 does not see key 30.
        (added[[20, 5]], added[[3, 30]]) = (stray, stray);
        let arrays = plain.clone().with(Input::User0, added);
        for engine in kernels() {
            let found = engine.attend_blocking(&attention, &arrays).unwrap();
            assert_spoiled("output", found.output.view().into_dyn(), &output, 20..21);
            assert!(found.lse[[0, 0, 20]].is_nan());
            let found =
                engine.gradients_blocking(&attention, &arrays, &given, &PROJECTIONS).unwrap();
            for (input, spoiled) in PROJECTIONS.into_iter().zip([20..21, 0..21, 0..21]) {
                let clean = gradients.get(input).unwrap();
                assert_spoiled(input.name(), found.get(input).unwrap().view(), clean, spoiled);
            }
        }
    }
}

#[test]
fn an_additive_mask_on_the_device_spoils_its_item() {
    let (attention, shape) = (Attention::new(), [3, 1, 70, 16]);
    let flags = Array2::from_shape_fn((3, 70), |(_, token)| f32::from(token < 50));
    let arrays = self_attention(&shape)
        .with(Input::KeyMask, flags.clone())
        .with(Input::QueryMask, flags.clone());
    let given = noise(&shape, 4);
    let output = reference::attend(&attention, &arrays).unwrap().output.into_dyn();
    let gradients =
        reference::gradients(&attention, &arrays, &OutputGradients::new(&given), &[Input::Q])
            .unwrap();
    // Hugging Face's additive masks have -0 for a real token.
    let additive = flags.row(1).mapv(|flag| (1.0 - flag) * -1e9);
    let with_nan = flags.row(1).mapv(|flag| if flag == 0.0 { f32::NAN } else { flag });
    for engine in kernels() {
        let zeros =
            |columns| engine.allocate(Layout::new(Element::F32, [3, 1, 70, columns])).unwrap();
        let (outputs, grad_q) = (Outputs::new(zeros(16)).with_statistics(zeros(2)), zeros(16));
        let given = OutputGradients::new(engine.upload(&given).unwrap());
        let (clean, wanted) =
            (engine.upload_all(&arrays).unwrap(), Gradients::new().with(Input::Q, &grad_q));
        let forward = engine.plan(&attention, &clean, &outputs).unwrap();
        let backward = engine.plan_backward(&attention, &clean, &outputs, &given, &wanted).unwrap();
        // The last shows that nothing is remembered, and that -0 is no negative number.
        let unsigned = flags.row(1).mapv(|flag| if flag == 0.0 { -0.0 } else { flag });
        for (line, is_spoiled) in [(&additive, true), (&with_nan, true), (&unsigned, false)] {
            for mask in [Input::KeyMask, Input::QueryMask] {
                let mut stray = flags.clone();
                stray.row_mut(1).assign(line);
                let inputs = clean.clone().with(mask, engine.upload(stray).unwrap());
                let (forward, saved) = forward.saving(&inputs, &outputs).unwrap();
                let backward = backward.recording(&saved, &given, &wanted).unwrap();
                block_on(engine.submit(&forward.then(backward))).unwrap();
                for (tensor, clean) in
                    [(outputs.output(), &output), (&grad_q, gradients.get(Input::Q).unwrap())]
                {
                    let mut expected = clean.clone();
                    if is_spoiled {
                        expected.slice_mut(s![1, .., .., ..]).fill(f64::NAN);
                    }
                    let found = engine.download_blocking(tensor).unwrap();
                    assert_alike(mask.name(), &found, &expected, tolerance(Element::F32));
                }
            }
        }
    }
}

#[test]
fn alibi_keeps_far_keys_precise_under_a_score_function() {
    // The function adds to the first head's scores, and caps the second's.
    let custom = Custom::new()
        .score("return select(score + 0.1 * f32(j % 7), max(score, -0.3 * f32(j % 5)), head == 1);")
        .score_twin(|score, _, head, _, j| match head {
            1 => score.max(-0.3 * (j % 5) as f64),
            _ => score + 0.1 * (j % 7) as f64,
        })
        .derivative("return f32(head == 0 || score > -0.3 * f32(j % 5));")
        .derivative_twin(|score, _, head, _, j| {
            f64::from(head == 0 || score > -0.3 * (j % 5) as f64)
        });
    let attention =
        Attention::new().position(Position::alibi_with_slopes([0.37, 0.11])).custom(custom);
    let arrays = self_attention(&[2, 40, 16]);
    for offset in [0, 3_000, 5_000_011] {
        let attention = attention.clone().query_offset(offset);
        let given = OutputGradients::new(output_gradients(&attention, &arrays).output().clone());
        let expected = reference::attend(&attention, &arrays).unwrap().output;
        for engine in kernels() {
            let found = engine.attend_blocking(&attention, &arrays).unwrap().output;
            assert_close("output", &found, &expected, tolerance(Element::F32));
            crate::gradients::assert_gradients(&engine, &attention, &arrays, &given);
        }
    }
}
