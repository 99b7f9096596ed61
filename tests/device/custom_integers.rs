//! The caller's WGSL reads integers exactly, and never takes one for another number.

use ndarray::{Array1, Array2, ArrayD, Axis, array};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Custom, Element, Engine, Error, Gradients, HostTensor, Input, Kernel,
    Layout, OutputGradients, Outputs, Tensors, reference,
};

use crate::gradients::{assert_gradients, output_gradients};
use crate::support::{
    assert_close, assert_matches, assert_refused, assert_right, both_tilings, cramped_engine,
    full_engine, noise, self_attention, tolerance,
};

const TOKENS: usize = 96;
const SHAPE: [usize; 4] = [1, 1, TOKENS, 16];
/// The least integer that f32 rounds.
const ODD: i32 = (1 << 24) + 1;
const SAME_ID: &str = "return int_ids(i) == int_ids(j);";

fn with_ids(custom: Custom) -> Attention {
    Attention::new().custom(custom.tensor("ids", Input::User0))
}

/// Three documents with neighbouring ids. `cut` is where the second starts.
fn documents(first: i32, cut: usize) -> Array1<i32> {
    Array1::from_shape_fn(TOKENS, |token| first + i32::from(token >= cut) + i32::from(token >= 80))
}

fn segmented(ids: &Array1<i32>) -> Arrays<'static> {
    self_attention(&SHAPE).segment_ids(ids.mapv(i64::from).insert_axis(Axis(0)))
}

fn outputs(engine: &Engine) -> Outputs<wgpu_attention::Tensor> {
    let floats = |shape| engine.allocate(Layout::new(Element::F32, shape)).unwrap();
    Outputs::new(floats(SHAPE)).with_statistics(floats([1, 1, TOKENS, 2]))
}

/// The output and the gradient of `q`, from tensors that the host does not look at.
fn on_device(engine: &Engine, attention: &Attention, arrays: &Arrays<'_>) -> [ArrayD<f32>; 2] {
    let (inputs, outputs) = (engine.upload_all(arrays).unwrap(), outputs(engine));
    let given = OutputGradients::new(engine.upload(noise(&SHAPE, 9)).unwrap());
    let grad_q = engine.allocate(Layout::new(Element::F32, SHAPE)).unwrap();
    let wanted = Gradients::new().with(Input::Q, &grad_q);
    let (forward, saved) = engine.record_saving(attention, &inputs, &outputs).unwrap();
    let backward = engine.record_backward(&saved, &given, &wanted).unwrap();
    engine.submit_blocking(&forward.then(backward)).unwrap();
    [outputs.output(), &grad_q].map(|tensor| engine.download_blocking(tensor).unwrap())
}

/// The spoiled rows are NaN in both passes, and the others are those of a causal call on `right`.
#[track_caller]
fn assert_spoiled(
    found: &[ArrayD<f32>; 2],
    right: &Arrays<'_>,
    is_spoiled: impl Fn(usize) -> bool,
) {
    let (causal, given) = (Attention::new().causal(true), OutputGradients::new(noise(&SHAPE, 9)));
    let output = reference::attend(&causal, right).unwrap().output.into_dyn();
    let gradients = reference::gradients(&causal, right, &given, &[Input::Q]).unwrap();
    let expected = [("output", &output, 1.0), ("grad_q", gradients.get(Input::Q).unwrap(), 2.0)];
    for (found, (name, expected, tolerances)) in found.iter().zip(expected) {
        for (row, found) in found.axis_iter(Axis(2)).enumerate() {
            if is_spoiled(row) {
                assert!(found.iter().all(|value| value.is_nan()), "row {row} of {name}: {found}");
            } else {
                let allowed = tolerances * tolerance(Element::F32);
                assert_close(name, &found, &expected.index_axis(Axis(2), row), allowed);
            }
        }
    }
}

#[cfg(feature = "case")]
#[test]
fn the_vector_of_large_ids_has_its_gradients() {
    let bytes = std::fs::read(crate::files::vector("custom/custom_large_integers")).unwrap();
    let case = wgpu_attention::case::Case::from_bytes(&bytes).unwrap();
    let (arrays, given) = (case.arrays(), case.output_gradients().unwrap());
    for engine in both_tilings() {
        let wanted = [Input::Q, Input::K, Input::V];
        let found = engine.gradients_blocking(case.attention(), arrays, given, &wanted).unwrap();
        for (input, gradient) in found.iter() {
            let difference = case.gradient_difference(input, gradient.view()).unwrap();
            assert!(difference.matches(), "{input}: {difference}");
        }
    }
}

/// Each change of the ids is one that f32 would not show, so remembered answers would go stale.
#[test]
fn a_plan_follows_ids_of_either_sign_and_any_stride() {
    let (attention, arrays) = (with_ids(Custom::new().visible(SAME_ID)), self_attention(&SHAPE));
    for engine in both_tilings() {
        let (inputs, outputs) = (engine.upload_all(&arrays).unwrap(), outputs(&engine));
        let with = |ids: &Array1<i32>| -> Tensors {
            let spaced =
                Array2::from_shape_fn((TOKENS, 3), |(token, n)| ids[token] * i32::from(n == 1));
            let layout = Layout::strided(Element::I32, [TOKENS], [3]).with_offset(1);
            inputs.clone().with(Input::User0, engine.upload(spaced).unwrap().with_layout(layout))
        };
        let plan = engine.plan(&attention, &with(&documents(0, 0)), &outputs).unwrap();
        for (first, cut) in
            [(1 << 30, 64), (1 << 30, 7), (i32::MIN, 32), (-2, 9), (i32::MAX - 2, 64)]
        {
            let ids = documents(first, cut);
            engine.submit_blocking(&plan.recording(&with(&ids), &outputs).unwrap()).unwrap();
            let expected =
                reference::attend(&Attention::new(), &segmented(&ids)).unwrap().output.into_dyn();
            let found = engine.download_blocking(outputs.output()).unwrap();
            assert_close("output", &found, &expected, tolerance(Element::F32));
        }
        let replaced = |array: HostTensor| {
            plan.recording(
                &inputs.clone().with(Input::User0, engine.upload(array).unwrap()),
                &outputs,
            )
        };
        assert_refused(replaced(array![true].into()), "i32, as planned");
        assert_refused(
            replaced(Array2::<i32>::zeros((2, TOKENS)).into()),
            "as many axes as planned",
        );
    }
}

#[test]
fn a_score_takes_differences_of_timestamps_and_reads_every_type() {
    let times = Array1::from_shape_fn(TOKENS, |token| 1_700_000_000 + 3 * token as u32);
    let steps = Array1::from_shape_fn(TOKENS, |token| (token % 5) as i8 - 2);
    let flags = Array1::from_shape_fn(TOKENS, |token| token % 3 == 0);
    let arrays = self_attention(&SHAPE)
        .with(Input::User0, times.clone())
        .with(Input::User1, steps.clone())
        .with(Input::User2, flags.clone())
        .with(Input::User3, array![0.125_f32]);
    let names = [
        ("time", Input::User0),
        ("step", Input::User1),
        ("flag", Input::User2),
        ("rate", Input::User3),
    ];
    let custom = names
        .into_iter()
        .fold(Custom::new(), |custom, (name, input)| custom.tensor(name, input))
        // A variable may have the name of a reader that its tensor lacks.
        .score(
            "let int_rate = user_rate(0);
             return score - int_rate * f32(abs(int_time(i) - int_time(j)) + int_step(j) * int_flag(j));",
        )
        .derivative("return 1.0;")
        .score_twin(move |score, _, _, i, j| {
            let (i, j) = (i as usize, j as usize);
            let step = if flags[j] { steps[j].into() } else { 0.0 };
            score - 0.125 * (f64::from(times[i].abs_diff(times[j])) + step)
        })
        .derivative_twin(|_, _, _, _, _| 1.0);
    let attention = Attention::new().custom(custom);
    for engine in both_tilings() {
        assert_right(&engine, &attention, &arrays);
        assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
    }
}

#[test]
fn ids_that_span_more_than_a_binding_are_copied_in_parts() {
    let (engine, ids) = (cramped_engine(), documents(ODD, 20));
    let spaced =
        Array2::from_shape_fn((TOKENS, 100), |(token, n)| ids[token] + n as i32 * token as i32);
    let layout = Layout::strided(Element::I32, [TOKENS, 1], [100, 1]);
    let tensor = engine.upload(spaced).unwrap().with_layout(layout);
    let (arrays, outputs) = (self_attention(&SHAPE), outputs(&engine));
    let inputs = engine.upload_all(&arrays).unwrap().with(Input::User0, tensor);
    let attention = with_ids(Custom::new().visible("return int_ids(i, 0) == int_ids(j, 0);"));
    let recording =
        engine.plan(&attention, &inputs, &outputs).unwrap().recording(&inputs, &outputs);
    engine.submit_blocking(&recording.unwrap()).unwrap();
    let expected =
        reference::attend(&Attention::new(), &segmented(&ids)).unwrap().output.into_dyn();
    let found = engine.download_blocking(outputs.output()).unwrap();
    assert_close("output", &found, &expected, tolerance(Element::F32));
}

#[test]
fn the_host_refuses_integers_that_would_be_misread() {
    let (engine, given) = (full_engine(), OutputGradients::new(noise(&SHAPE, 9)));
    let refused = |body: &str, ids: HostTensor<'static>, message| {
        let attention = with_ids(Custom::new().visible(body));
        let arrays = self_attention(&SHAPE).with(Input::User0, ids);
        let errors = [
            engine.attend_blocking(&attention, &arrays).unwrap_err(),
            engine.gradients_blocking(&attention, &arrays, &given, &[Input::Q]).unwrap_err(),
            block_on(engine.inspect(&attention, &arrays, 0..1)).unwrap_err(),
        ];
        for error in errors {
            let text = error.to_string();
            assert!(matches!(error, Error::Value(_) | Error::Element(_)), "{text}");
            assert!(text.contains("int_ids") && text.contains(message), "{text}");
        }
    };
    let as_floats = "return user_ids(i) == user_ids(j);";
    refused(as_floats, array![0, ODD].into(), "found 16777217");
    refused(as_floats, array![-ODD].into(), "found -16777217");
    refused(as_floats, array![u32::MAX].into(), "found 4294967295");
    refused(SAME_ID, array![1_u32 << 31].into(), "found 2147483648");
    refused(SAME_ID, array![1.0_f32].into(), "found f32");
}

#[test]
fn a_visibility_function_that_misreads_spoils_its_row() {
    let attention =
        with_ids(Custom::new().visible("return user_ids(i) == user_ids(j);")).causal(true);
    // Large ids that f32 holds are read as they are.
    let exact = documents(-1, 64) * (1 << 30);
    let right = segmented(&exact);
    let arrays = |ids: &Array1<i32>| self_attention(&SHAPE).with(Input::User0, ids.clone());
    // Rounded, it would be its neighbours' id: its blocks would seem wholly visible or hidden.
    let mut rounded = exact.clone();
    rounded[3] += 1;
    let mut late = exact.clone();
    late[70] = ODD;
    for engine in both_tilings() {
        let found = engine.attend_blocking(&attention, &arrays(&exact)).unwrap();
        assert_matches(&found, &reference::attend(&Attention::new().causal(true), &right).unwrap());
        assert_spoiled(&on_device(&engine, &attention, &arrays(&rounded)), &right, |row| row >= 3);
        assert_spoiled(&on_device(&engine, &attention, &arrays(&late)), &right, |row| row >= 70);
    }
    let staged = both_tilings()[0].with_kernel(Kernel::Staged);
    assert_spoiled(&on_device(&staged, &attention, &arrays(&late)), &right, |row| row >= 70);
}

#[test]
fn a_score_function_that_misreads_gives_nan() {
    // Neither read decides the score, so only the guard can spoil it.
    let body = "return select(score, 0.0, user_ids(j) < 0.0 || int_ids(j) == 1);";
    let attention = with_ids(Custom::new().score(body).derivative("return 1.0;")).causal(true);
    for engine in both_tilings() {
        // The first is too long for f32, and the second too large for i32.
        for stray in [ODD.cast_unsigned(), 1 << 31] {
            let ids =
                Array1::from_shape_fn(TOKENS, |token| if token == 50 { stray } else { 1 << 30 });
            let found =
                on_device(&engine, &attention, &self_attention(&SHAPE).with(Input::User0, ids));
            assert_spoiled(&found, &self_attention(&SHAPE), |row| row >= 50);
        }
    }
}
