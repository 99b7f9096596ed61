//! A backward pass follows its own forward pass, or is refused.

use wgpu_attention::Element::F32;
use wgpu_attention::{
    Arrays, Attention, Engine, GradientOf, Gradients, Input, Layer, LayerCall, LayerGradients,
    LayerWeights, Layout, LinearWeights, OutputGradients, Outputs, Tensor, reference,
};

use crate::support::{assert_close, assert_refused, full_engine, noise, self_attention, tolerance};

const SHAPE: [usize; 4] = [1, 2, 9, 8];

fn zeros(engine: &Engine, shape: &[usize]) -> Tensor {
    engine.allocate(Layout::from_shape(F32, shape).unwrap()).unwrap()
}

#[test]
fn passes_that_are_in_flight_together_keep_their_own_seeds_and_statistics() {
    let (engine, attention, given) =
        (full_engine(), Attention::new().dropout(0.4), noise(&SHAPE, 9));
    let all: [Arrays<'_>; 2] = [1, 2].map(|seed| self_attention(&SHAPE).dropout_seed(seed));
    let saved = all.each_ref().map(|arrays| {
        let (inputs, outputs) =
            (engine.upload_all(arrays).unwrap(), Outputs::new(zeros(&engine, &SHAPE)));
        let (forward, saved) = engine.record_saving(&attention, &inputs, &outputs).unwrap();
        engine.submit_blocking(&forward).unwrap();
        saved
    });
    for (arrays, saved) in all.iter().zip(&saved) {
        let (grad_output, grad_q) =
            (OutputGradients::new(engine.upload(&given).unwrap()), zeros(&engine, &SHAPE));
        let backward =
            engine.record_backward(saved, &grad_output, &Gradients::new().with(Input::Q, &grad_q));
        engine.submit_blocking(&backward.unwrap()).unwrap();
        let expected =
            reference::gradients(&attention, arrays, &OutputGradients::new(&given), &[Input::Q])
                .unwrap();
        let found = engine.download_blocking(&grad_q).unwrap();
        assert_close("grad_q", &found, expected.get(Input::Q).unwrap(), 2.0 * tolerance(F32));
    }
}

#[test]
fn a_forward_pass_that_did_not_run_or_was_overwritten_is_refused() {
    let (engine, attention) = (full_engine(), Attention::new().dropout(0.4));
    let inputs = engine.upload_all(&self_attention(&SHAPE)).unwrap().dropout_seed(1);
    let outputs =
        Outputs::new(zeros(&engine, &SHAPE)).with_statistics(zeros(&engine, &[1, 2, 9, 2]));
    let given = OutputGradients::new(zeros(&engine, &SHAPE));
    let wanted = Gradients::new().with(Input::Q, zeros(&engine, &SHAPE));
    let forward = engine.plan(&attention, &inputs, &outputs).unwrap();
    let backward = engine.plan_backward(&attention, &inputs, &outputs, &given, &wanted).unwrap();

    let (first, saved) = forward.saving(&inputs, &outputs).unwrap();
    let pass = backward.recording(&saved, &given, &wanted).unwrap();
    assert_refused(engine.submit_blocking(&pass), "has not been encoded");
    assert_refused(
        engine.submit_blocking(&pass.clone().then(first.clone())),
        "has not been encoded",
    );
    engine.submit_blocking(&first.then(pass.clone())).unwrap();

    let second = forward.recording(&inputs.clone().dropout_seed(2), &outputs).unwrap();
    assert_refused(engine.submit_blocking(&second.clone().then(pass.clone())), "overwritten");
    engine.submit_blocking(&pass.clone().then(second)).unwrap();
    assert_refused(engine.submit_blocking(&pass), "whose output a later call has overwritten");

    let (_, other) = engine.record_saving(&attention.dropout(0.5), &inputs, &outputs).unwrap();
    assert_refused(
        backward.recording(&other, &given, &wanted),
        "the Attention that this pass was planned for",
    );
}

#[test]
fn a_layer_needs_its_own_weights_and_its_input_intact() {
    let (engine, layer) = (full_engine(), Layer::full(8, 1));
    let [x, y, grad_y, grad_x] = [(); 4].map(|()| zeros(&engine, &[1, 9, 8]));
    let [own, other] = [(); 2].map(|()| {
        let linear = LinearWeights::new(zeros(&engine, &[8, 8]));
        LayerWeights::new(linear.clone(), linear.clone(), linear.clone(), linear)
    });
    let plan = |layer, weights| engine.plan_layer(layer, weights, &LayerCall::new(&x, &y)).unwrap();
    let gradients = LayerGradients::new(&grad_y).with(GradientOf::Input, &grad_x);
    let backward =
        engine.plan_layer_backward(&layer, &own, &LayerCall::new(&x, &y), &gradients).unwrap();

    let causal = layer.clone().causal(true);
    for (forward, message) in
        [(plan(&layer, &other), "other weights"), (plan(&causal, &own), "another Layer")]
    {
        let (_, saved) = forward.saving(LayerCall::new(&x, &y)).unwrap();
        assert_refused(backward.recording(&saved, &gradients), message);
    }
    let forward = plan(&layer, &own);
    let (first, saved) = forward.saving(LayerCall::new(&x, &y)).unwrap();
    let all = first.then(forward.recording(LayerCall::new(&y, &x)).unwrap());
    let all = all.then(backward.recording(&saved, &gradients).unwrap());
    assert_refused(engine.submit_blocking(&all), "whose input a later call has overwritten");
}
