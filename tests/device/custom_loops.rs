//! Loops in the caller's own WGSL, which Mesa's software drivers end early once they are long.

use ndarray::{ArrayD, array};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Custom, Element, Engine, Error, Gradients, Input, Kernel, Layout,
    OutputGradients, Outputs, Pattern, Tiling, reference, wgpu,
};

use crate::gradients::{assert_gradients, output_gradients};
use crate::support::{
    assert_close, assert_right, both_tilings, cramped_engine, full_engine, noise, self_attention,
    tolerance,
};

/// Counts to the number in the tensor `turns`, and leaves in `lost` how many turns are missing.
const COUNT: &str = "let turns = user_turns(0);\nvar lost = turns;\nfor (var n = 0; n < i32(turns); n++) { lost -= 1.0; }";

/// Changes no score, unless its loop is cut.
fn counting_score() -> Custom {
    let custom = Custom::new().tensor("turns", Input::User0);
    let custom = custom.score(&format!("{COUNT}\nreturn score + min(lost, 1.0) * f32(j % 3);"));
    let custom = custom.derivative(&format!("{COUNT}\nreturn 1.0 + lost;"));
    custom.score_twin(|score, _, _, _, _| score).derivative_twin(|_, _, _, _, _| 1.0)
}

/// Hides no pair, unless its loop is cut.
fn counting_visibility() -> Custom {
    let custom = Custom::new().tensor("turns", Input::User0);
    custom.visible(&format!("{COUNT}\nreturn lost == 0.0;")).visible_twin(|_, _, _, _| true)
}

/// Whether a call was refused for its loops. Otherwise its result is right.
#[track_caller]
fn was_refused(
    outcome: Result<ArrayD<f32>, Error>,
    expected: &ArrayD<f64>,
    element: Element,
) -> bool {
    match outcome {
        Ok(found) => assert_close("the result", &found, expected, tolerance(element)),
        Err(Error::Limit(limit)) if limit.argument.contains("loops") => return true,
        Err(other) => panic!("{other}"),
    }
    false
}

#[test]
fn a_function_with_a_loop_on_many_keys() {
    let custom = Custom::new()
        .score(
            "var sum = score;\nfor (var n = 0; n < 20 + j % 7; n++) { sum += 0.1; }\nreturn sum;",
        )
        .score_twin(|score, _, _, _, j| score + 0.1 * (20 + j % 7) as f64);
    let arrays = Arrays::new(noise(&[16, 64, 16], 1), noise(&[2100, 16], 2), noise(&[2100, 16], 3));
    let attention = Attention::new().custom(custom);
    let expected = reference::attend(&attention, &arrays).unwrap().output;
    for engine in both_tilings() {
        assert_close(
            "output",
            &engine.attend_blocking(&attention, &arrays).unwrap().output,
            &expected,
            tolerance(Element::F32),
        );
    }
}

#[test]
fn loops_of_400_turns_are_right_in_both_passes() {
    let arrays = Arrays::new(noise(&[64, 16], 1), noise(&[600, 16], 2), noise(&[600, 16], 3));
    let arrays = arrays.with(Input::User0, array![400.0_f32]);
    for custom in [counting_score(), counting_visibility()] {
        let attention =
            Attention::new().custom(custom).pattern(Pattern::keys(0..500) | Pattern::random(70, 1));
        for engine in both_tilings() {
            assert_right(&engine, &attention, &arrays);
            assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
        }
    }
}

#[test]
fn very_long_loops_are_right_or_refused() {
    let arrays = self_attention(&[16, 16]).with(Input::User0, array![40_000.0_f32]);
    let [on_cpu, on_gpu] = both_tilings();
    for engine in [on_cpu, on_gpu, cramped_engine().with_kernel(Kernel::Staged)] {
        for custom in [counting_score(), counting_visibility()] {
            let attention = Attention::new().custom(custom);
            let expected = reference::attend(&attention, &arrays).unwrap().output.into_dyn();
            let found = engine.attend_blocking(&attention, &arrays);
            was_refused(found.map(|found| found.output.into_dyn()), &expected, Element::F32);
        }
    }
}

/// Submits as an application does, which no error can reach.
fn submit_own(
    engine: &Engine,
    encode: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<(), Error>,
) {
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    encode(&mut encoder).unwrap();
    engine.queue().submit([encoder.finish()]);
}

#[test]
fn what_is_refused_is_nan_in_an_own_encoder_and_the_plan_goes_on() {
    let (engine, arrays) =
        (full_engine().with_tiling(Tiling::Cpu), self_attention(&[1, 1, 16, 16]));
    let expected = reference::attend(&Attention::new(), &arrays).unwrap().output.into_dyn();
    let inputs =
        |turns: f32| engine.upload_all(&arrays.clone().with(Input::User0, array![turns])).unwrap();
    let outputs = Outputs::new(engine.allocate(Layout::new(Element::F16, [1, 1, 16, 16])).unwrap());
    let output = || block_on(engine.download(outputs.output())).unwrap();
    for custom in [counting_score(), counting_visibility()] {
        let plan = engine.plan(&Attention::new().custom(custom), &inputs(0.0), &outputs).unwrap();
        for turns in [40_000.0, 3.0] {
            let inputs = inputs(turns);
            let outcome = engine.submit_blocking(&plan.recording(&inputs, &outputs).unwrap());
            let is_refused = was_refused(outcome.map(|()| output()), &expected, Element::F16);
            assert!(turns > 3.0 || !is_refused);

            submit_own(&engine, |encoder| plan.encode(encoder, &inputs, &outputs));
            assert!(output().iter().all(|number| number.is_nan() == is_refused), "{turns}");
        }
    }
}

#[test]
fn a_very_long_derivative_gives_right_gradients_or_nan() {
    let attention = Attention::new().custom(counting_score().score("return score;"));
    let arrays = self_attention(&[1, 1, 16, 16]).with(Input::User0, array![40_000.0_f32]);
    let given = noise(&[1, 1, 16, 16], 4);
    let expected =
        reference::gradients(&attention, &arrays, &OutputGradients::new(&given), &[Input::K])
            .unwrap();
    for engine in both_tilings() {
        let zeros =
            |columns| engine.allocate(Layout::new(Element::F32, [1, 1, 16, columns])).unwrap();
        let (inputs, outputs) = (
            engine.upload_all(&arrays).unwrap(),
            Outputs::new(zeros(16)).with_statistics(zeros(2)),
        );
        let given = OutputGradients::new(engine.upload(&given).unwrap());
        let gradient = zeros(16);
        let gradients = Gradients::new().with(Input::K, gradient.clone());
        let forward = engine.plan(&attention, &inputs, &outputs).unwrap();
        let backward =
            engine.plan_backward(&attention, &inputs, &outputs, &given, &gradients).unwrap();
        let (forward, saved) = forward.saving(&inputs, &outputs).unwrap();
        submit_own(&engine, |encoder| forward.encode(encoder));

        let outcome =
            engine.submit_blocking(&backward.recording(&saved, &given, &gradients).unwrap());
        let found = block_on(engine.download(&gradient)).unwrap();
        let is_refused = was_refused(
            outcome.map(|()| found.clone()),
            expected.get(Input::K).unwrap(),
            Element::F32,
        );
        assert!(found.iter().all(|number| number.is_nan() == is_refused));
    }
}
