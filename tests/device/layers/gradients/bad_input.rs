//! Each mistake gets an error that names it.

use wgpu_attention::Element::{F16, F32, U32};
use wgpu_attention::GradientOf::{Bias, Extra, Memory, Weight};
use wgpu_attention::Projection::{Key, KeyGlobal, Query};
use wgpu_attention::{
    Error, GradientOf, Input, KvCache, Layer, LayerCall, LayerGradients, LayerWeights, Layout,
    LinearWeights, Tensor,
};

use crate::support::{assert_refused, full_engine};

fn zeros<const RANK: usize>(shape: [usize; RANK]) -> Tensor {
    full_engine().allocate(Layout::new(F32, shape)).unwrap()
}

/// With no biases.
fn layer() -> (Layer, LayerWeights) {
    let [query, key, value, output] =
        [[32, 24], [16, 24], [16, 24], [24, 32]].map(|shape| LinearWeights::new(zeros(shape)));
    (Layer::full(24, 4).key_heads(2).head_size(8), LayerWeights::new(query, key, value, output))
}

#[test]
fn planning_names_what_is_absent_or_misshapen() {
    let engine = &full_engine();
    let ((layer, weights), tokens) = (layer(), Layout::new(F32, [2, 9, 24]));
    let call = || LayerCall::new(&tokens, &tokens).with(Input::KeyMask, &Layout::new(F32, [2, 9]));
    let plan = |call, given, of, gradient: Layout| {
        let gradients = LayerGradients::new(&given).with(of, &gradient);
        engine.plan_layer_backward(&layer, &weights, &call, &gradients)
    };
    let turned = Layout::new(F32, [24, 16]);
    let mistakes = [
        (Memory, tokens, "grad_memory: expected a memory in the call, found none"),
        (Bias(Key), tokens, "grad_key_bias: expected a bias in the key projection's weights"),
        (Weight(KeyGlobal), tokens, "grad_key_global_weight: expected the global key projection"),
        (Extra(Input::Sinks), tokens, "grad_sinks: expected the input sinks"),
        (Extra(Input::Q), tokens, "grad_q: expected the input q"),
        (Extra(Input::KeyMask), tokens, "grad_key_mask: expected none, since a mask has no"),
        (Weight(Key), turned, "grad_key_weight: expected [16, 24], found [24, 16] (transposed?)"),
        (GradientOf::Input, Layout::new(F32, [9, 24]), "grad_input: expected [2, 9, 24]"),
        (GradientOf::Input, Layout::new(U32, [2, 9, 24]), "wrong element type for grad_input"),
    ];
    for (of, gradient, message) in mistakes {
        assert_refused(plan(call(), tokens, of, gradient), message);
    }
    let of_input = |call, given| plan(call, given, GradientOf::Input, tokens);
    assert_refused(of_input(call(), turned), "grad_output: expected [2, 9, 24]");
    let cache = KvCache::new(engine, layer.cache_shape(2, 9)).unwrap();
    let reading = LayerCall::new(&tokens, &tokens).reading(&cache);
    let cached =
        engine.plan_layer_backward(&layer, &weights, &reading, &LayerGradients::new(&tokens));
    assert!(matches!(&cached, Err(Error::Presence(mismatch)) if mismatch.argument == "the cache"));

    let huge = Layout::new(F32, [1 << 20, 1 << 20, 24]);
    let outcome = plan(LayerCall::new(&huge, &huge), huge, GradientOf::Input, huge);
    assert!(matches!(outcome, Err(Error::Limit(_))));
}

#[test]
fn a_recording_must_fit_its_plan_and_overlap_nothing() {
    let engine = &full_engine();
    let (layer, weights) = layer();
    let [x, y, given, grad_x] = [(); 4].map(|()| zeros([2, 9, 24]));
    let call = || LayerCall::new(&x, &y).dropout_seed(1);
    let only_input = LayerGradients::new(&given).with(GradientOf::Input, &grad_x);
    let planned = only_input.clone().with(Weight(Query), &zeros([32, 24]));
    let layer = layer.dropout(0.5);
    let plan = engine.plan_layer_backward(&layer, &weights, &call(), &planned).unwrap();
    let forward = engine.plan_layer(&layer, &weights, &call()).unwrap();
    let (_, saved) = forward.saving(call()).unwrap();
    drop(plan.recording(&saved, &planned).unwrap());

    let half = engine.allocate(Layout::new(F16, [2, 9, 24])).unwrap();
    let with = |of, tensor: &Tensor| planned.clone().with(of, tensor);
    let within_grad_x = grad_x.with_layout(Layout::new(F32, [2, 9, 24]).with_offset(4));
    let shared = zeros([32, 24]);
    let mistakes = [
        (only_input, "grad_query_weight: expected this tensor, as planned"),
        (with(Weight(Key), &zeros([16, 24])), "grad_key_weight: expected no such tensor, as"),
        (with(GradientOf::Input, &half), "grad_input: expected f32, as planned"),
        (with(GradientOf::Input, &zeros([2, 8, 24])), "grad_input: expected [2, 9, 24]"),
        (with(GradientOf::Input, &within_grad_x), "unusable buffer for grad_input"),
        (with(GradientOf::Input, &x), "grad_input: expected no overlap with input"),
        (
            with(Weight(Query), &weights.get(Query).unwrap().weight()),
            "grad_query_weight: expected no overlap with weight",
        ),
        (
            with(Weight(Query), &shared).with(GradientOf::Input, &shared.with_layout(*x.layout())),
            "grad_query_weight: expected no overlap with grad_input",
        ),
        (
            LayerGradients::new(&half)
                .with(GradientOf::Input, &grad_x)
                .with(Weight(Query), &shared),
            "grad_output: expected f32, as planned",
        ),
    ];
    for (gradients, message) in mistakes {
        assert_refused(plan.recording(&saved, &gradients), message);
    }
    let mut cache = KvCache::new(engine, layer.cache_shape(2, 9)).unwrap();
    let mistakes = [
        (LayerCall::new(&x, &y), "dropout_seed: expected a seed"),
        (LayerCall::new(&x, &x).dropout_seed(1), "output: expected no overlap with input"),
        (call().memory(&zeros([2, 9, 24])), "memory: expected no such tensor, as planned"),
        (call().with(Input::Sinks, &zeros([4])), "sinks: expected no such tensor, as planned"),
        (call().padded_lengths([3, 10]), "padded_lengths"),
        (call().appending(&mut cache), "the cache: expected none in a backward pass"),
    ];
    for (call, message) in mistakes {
        // Each has a forward plan of its own, which may well suit it.
        let saving = engine.plan_layer(&layer, &weights, &call).and_then(|own| own.saving(call));
        assert_refused(saving.and_then(|(_, saved)| plan.recording(&saved, &planned)), message);
    }
}
