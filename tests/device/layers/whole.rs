//! Layers give the host's results: at once, token by token, on a memory, and step by step.

use ndarray::{Array3, Axis, s};
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::{
    Attention, Engine, GlobalForm, HostTensor, Input, Kernel, KvCache, Layer, LayerCall, LayerPlan,
    LayerWeights, Layout, Linear, Merge, Outputs, Pattern, Position, Projection, Rotation, Tensor,
};

use super::host::{HostLayer, HostRotary};
use super::schemes::{SCHEMES, Tables, under};
use super::{download, noise_in, poisoned, run, stored, upload_as};
use crate::support::{assert_close, cramped_engine, full_engine, tolerance};

const ROTARY: HostRotary = HostRotary { is_interleaved: false, size: 8, base: 100.0 };

fn tokens(element: Element, shape: [usize; 3]) -> Array3<f32> {
    let array = noise_in(element, &shape, shape[1] as u64);
    array.values().into_dimensionality().unwrap().to_owned()
}

fn causal() -> Attention {
    Attention::new().causal(true)
}

#[track_caller]
fn assert_holds(engine: &Engine, tensor: &Tensor, expected: ndarray::ArrayView3<'_, f32>) {
    let tolerance = tolerance(tensor.layout().element());
    assert_close("output", &download(engine, tensor), &expected.into_dyn(), tolerance);
}

/// Self-attention in place.
fn check_at_once(
    engine: &Engine,
    host: &HostLayer,
    layer: &Layer,
    element: Element,
    length: usize,
) {
    let input = tokens(element, [2, length, host.widths.0]);
    let tensor = upload_as(engine, &input, element);
    let call = LayerCall::new(&tensor, &tensor);
    run(engine, engine.plan_layer(layer, &host.weights(engine), &call).unwrap().recording(call));
    assert_holds(engine, &tensor, host.apply(&input, &input, &[]).view());
}

/// A prompt of 5 tokens and then single ones, all in one encoder.
fn check_decoding(engine: &Engine, host: &HostLayer, tables: &Tables, mut cache: KvCache) {
    let (batch, length) = (2, 30);
    let array = tokens(F32, [batch, length, host.widths.0]);
    let (input, output) = (engine.upload(&array).unwrap(), poisoned(engine, F32, array.shape()));
    let upload = |(input, table): &(_, HostTensor<'_>)| (*input, engine.upload(table).unwrap());
    let on_device: Vec<_> = tables.iter().map(upload).collect();
    let call = |rows: std::ops::Range<usize>| {
        let part = |all: &Tensor| all.with_layout(all.layout().narrow(1, rows.clone()).unwrap());
        let call = LayerCall::new(&part(&input), &part(&output));
        on_device.iter().fold(call, |call, (input, table)| call.with(*input, table))
    };
    let planned = call(0..5).appending(&mut cache);
    let plan = engine.plan_layer(&host.layer(), &host.weights(engine), &planned).unwrap();
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    for rows in std::iter::once(0..5).chain((5..length).map(|row| row..row + 1)) {
        plan.encode(&mut encoder, call(rows).appending(&mut cache)).unwrap();
    }
    engine.queue().submit([encoder.finish()]);
    let expected = host.apply(&array, &array, tables).into_dyn();
    let tolerance = tolerance(stored(engine, &cache, Input::K).layout().element());
    assert_close("output", &download(engine, &output), &expected, tolerance);
}

#[test]
fn presets_have_their_patterns() {
    let with =
        |pattern| HostLayer { heads: (3, 3), ..HostLayer::new(Attention::new().pattern(pattern)) };
    let bigbird = with(Pattern::window(2, 2) | Pattern::global([0, 1]) | Pattern::random(4, 9));
    check_at_once(&full_engine(), &bigbird, &Layer::bigbird(24, 3, 4, 2, 4, 9), F32, 40);

    let pattern = Pattern::window(3, 3) | Pattern::global([0, 17]);
    let longformer = HostLayer {
        attention: causal().position(Position::alibi()).pattern(pattern.clone()),
        global_form: GlobalForm::Separate,
        ..with(pattern)
    };
    let preset = Layer::longformer(24, 3, 6, [0, 17]).causal(true).position(Position::alibi());
    check_at_once(&full_engine(), &longformer, &preset, F32, 40);
}

#[test]
fn both_global_forms_with_rotation_under_lowered_limits() {
    for global_form in [GlobalForm::Separate, GlobalForm::Replacing] {
        let global_tokens = vec![0, 1, 33, 69];
        let pattern = Pattern::window(3, 3) | Pattern::global(global_tokens.clone());
        let plain = HostLayer::new(Attention::new().pattern(pattern));
        let host = HostLayer { global_form, global_tokens, rotary: Some(ROTARY), ..plain };
        check_at_once(&cramped_engine().with_slice_budget(1 << 17), &host, &host.layer(), F32, 70);
    }
}

#[test]
fn nan_that_another_layer_left_in_scratch_memory_is_never_read() {
    let with_global = |tokens: std::ops::Range<usize>| {
        let pattern = Pattern::window(3, 3) | Pattern::global(tokens);
        let plain = HostLayer::new(Attention::new().pattern(pattern));
        HostLayer { global_form: GlobalForm::Separate, ..plain }
    };
    let array = tokens(F32, [2, 20, 24]);
    for kernel in [Kernel::Fused, Kernel::Staged] {
        let engine = &full_engine().with_kernel(kernel);
        let record = |host: &HostLayer, tensor: &Tensor| {
            let call = LayerCall::new(tensor, tensor);
            engine.plan_layer(&host.layer(), &host.weights(engine), &call).unwrap().recording(call)
        };
        let (host, tensor) = (with_global(5..7), engine.upload(&array).unwrap());
        let spoiling = record(&with_global(0..30), &poisoned(engine, F32, &[2, 30, 24])).unwrap();
        run(engine, record(&host, &tensor).map(|recording| spoiling.then(recording)));
        assert_holds(engine, &tensor, host.apply(&array, &array, &[]).view());
    }
}

#[test]
fn half_precision_at_odd_sizes() {
    let engine = &full_engine();
    let rotary = Some(HostRotary { is_interleaved: true, size: 4, base: 1e4 });
    let odd = HostLayer {
        widths: (13, 13),
        sizes: (5, 7),
        heads: (3, 1),
        rotary,
        ..HostLayer::new(causal())
    };
    for (element, activations) in [(F16, F32), (BF16, F16)] {
        let host = HostLayer { element, ..odd.clone() };
        check_at_once(engine, &host, &host.layer(), activations, 19);
    }
    let host = HostLayer { element: F16, ..odd };
    let cache = KvCache::new(engine, host.layer().cache_shape(2, 31).element(F16)).unwrap();
    check_decoding(engine, &host, &vec![], cache);
}

#[test]
fn decoding_equals_one_call_under_each_scheme_with_rotation() {
    for scheme in SCHEMES {
        let (positioned, tables) = under(scheme, 4, (8, 8));
        let attention = positioned.causal(true).pattern(Pattern::window(6, 0));
        let host = HostLayer { rotary: Some(ROTARY), ..HostLayer::new(attention) };
        for (capacity, is_ring) in [(30, false), (7, true)] {
            let shape = host.layer().cache_shape(2, capacity).ring(is_ring);
            check_decoding(
                &full_engine(),
                &host,
                &tables,
                KvCache::new(&full_engine(), shape).unwrap(),
            );
        }
    }
}

#[test]
fn decoding_replaces_global_tokens_at_their_true_positions() {
    let global_tokens = vec![0, 4, 5, 20];
    let pattern = Pattern::window(2, 0) | Pattern::global(global_tokens.clone());
    let plain = HostLayer::new(causal().pattern(pattern));
    let host = HostLayer { global_form: GlobalForm::Replacing, global_tokens, ..plain };
    let cache = KvCache::new(&full_engine(), host.layer().cache_shape(2, 64)).unwrap();
    check_decoding(&full_engine(), &host, &vec![], cache);
}

#[test]
fn prompts_of_different_lengths_are_rotated_to_their_own_positions() {
    let (engine, host) =
        (&full_engine(), HostLayer { rotary: Some(ROTARY), ..HostLayer::new(causal()) });
    let (array, counts) = (tokens(F32, [2, 10, 24]), [9, 4]);
    let mut cache = KvCache::new(engine, host.layer().cache_shape(2, 16)).unwrap();
    let all = engine.upload(&array).unwrap();
    let [prompts, next] =
        [0..9, 9..10].map(|rows| all.with_layout(all.layout().narrow(1, rows).unwrap()));
    let call = LayerCall::new(&prompts, &prompts).appending_last(&mut cache, &counts);
    let plan = engine.plan_layer(&host.layer(), &host.weights(engine), &call).unwrap();
    run(engine, plan.recording(call));
    run(engine, plan.recording(LayerCall::new(&next, &next).appending(&mut cache)));
    for (item, count) in counts.into_iter().enumerate() {
        let own = array.slice(s![item, 9 - count.., ..]).insert_axis(Axis(0)).to_owned();
        let rows =
            all.layout().narrow(0, item..item + 1).unwrap().narrow(1, 9 - count..10).unwrap();
        assert_holds(engine, &all.with_layout(rows), host.apply(&own, &own, &[]).view());
    }
}

#[test]
fn a_memory_is_projected_once_and_read_many_times() {
    let (engine, host) =
        (&full_engine(), HostLayer { widths: (24, 12), ..HostLayer::new(Attention::new()) });
    let memory = tokens(F32, [2, 21, 12]);
    let mut cache = KvCache::new(engine, host.layer().cache_shape(2, 25)).unwrap();
    let like = Layout::new(F32, [2, 9, 24]);
    let planned = LayerCall::new(&like, &like).reading(&cache);
    let plan = engine.plan_layer(&host.layer(), &host.weights(engine), &planned).unwrap();
    run(engine, plan.append(&engine.upload(&memory).unwrap(), &mut cache));
    for length in [9, 1, 0, 30] {
        let input = tokens(F32, [2, length, 24]);
        let tensor = engine.upload(&input).unwrap();
        run(engine, plan.recording(LayerCall::new(&tensor, &tensor).reading(&cache)));
        assert_holds(engine, &tensor, host.apply(&input, &memory, &[]).view());
    }
    assert_eq!(cache.lengths(), [21, 21]);
}

#[test]
fn an_empty_memory_leaves_the_output_bias() {
    let (engine, host) = (&full_engine(), HostLayer::new(Attention::new()));
    let (input, memory) = (tokens(F32, [2, 9, 24]), tokens(F32, [2, 0, 24]));
    let tensor = engine.upload(&input).unwrap();
    let call = LayerCall::new(&tensor, &tensor).memory(&engine.upload(&memory).unwrap());
    run(
        engine,
        engine.plan_layer(&host.layer(), &host.weights(engine), &call).unwrap().recording(call),
    );
    assert_holds(engine, &tensor, host.apply(&input, &memory, &[]).view());
}

#[test]
fn the_steps_one_by_one_make_the_layer() {
    let (engine, host) =
        (&full_engine(), HostLayer { rotary: Some(ROTARY), ..HostLayer::new(causal()) });
    let array = tokens(F32, [2, 9, 24]);
    let (input, output) = (engine.upload(&array).unwrap(), poisoned(engine, F32, array.shape()));
    let mut cache = KvCache::new(engine, host.layer().cache_shape(2, 16)).unwrap();
    let call = LayerCall::new(&input, &output).appending(&mut cache);
    let plan = engine.plan_layer(&host.layer(), &host.weights(engine), &call).unwrap();

    let [q, k, v, attended] = [32, 16, 16, 32].map(|width| poisoned(engine, F32, &[2, 9, width]));
    let heads = |joined: &Tensor| {
        joined.with_layout(joined.layout().split_heads(joined.layout().shape()[2] / 8).unwrap())
    };
    for (projection, joined) in
        [(Projection::Query, &q), (Projection::Key, &k), (Projection::Value, &v)]
    {
        run(engine, plan.projection(projection).unwrap().recording(&input, joined));
    }
    for rotated in [heads(&q), heads(&k)] {
        run(engine, plan.rotation().unwrap().recording(&rotated, &rotated, &[0]));
    }
    run(engine, cache.append(&heads(&k), &heads(&v)));
    run(
        engine,
        plan.attention().recording(&cache.inputs(&heads(&q)), &Outputs::new(heads(&attended))),
    );
    run(engine, plan.projection(Projection::Output).unwrap().recording(&attended, &output));
    assert_holds(engine, &output, host.apply(&array, &array, &[]).view());
    assert!(plan.projection(Projection::QueryGlobal).is_none());
}

#[test]
fn a_layer_in_slices_is_not_disturbed_by_layers_between_them() {
    let (engine, host) = (&full_engine().with_slice_budget(1 << 14), HostLayer::new(causal()));
    let array = tokens(F32, [2, 20, 24]);
    let [own, other] = [array.clone(), -&array].map(|array| engine.upload(array).unwrap());
    let call = LayerCall::new(&own, &own);
    let plan = engine.plan_layer(&host.layer(), &host.weights(engine), &call).unwrap();
    let (mut slices, mut count) = (plan.recording(call).unwrap().slices().unwrap(), 0);
    while !slices.is_done() {
        let mut encoder = engine.device().create_command_encoder(&Default::default());
        slices.encode_next(&mut encoder).unwrap();
        plan.encode(&mut encoder, LayerCall::new(&other, &other)).unwrap();
        engine.queue().submit([encoder.finish()]);
        count += 1;
    }
    assert!(count > 5, "only {count} slices");
    assert_holds(engine, &own, host.apply(&array, &array, &[]).view());
}

#[test]
fn an_endless_stream_compiles_nothing_and_keeps_memory_flat() {
    let engine = &full_engine();
    let attention = causal().pattern(Pattern::window(10, 0));
    let host = HostLayer { rotary: Some(ROTARY), ..HostLayer::new(attention) };
    let mut cache = KvCache::new(engine, host.layer().cache_shape(2, 16).ring(true)).unwrap();
    let prompt = Layout::new(F32, [2, 6, 24]);
    let planned = LayerCall::new(&prompt, &prompt).appending(&mut cache);
    let plan = engine.plan_layer(&host.layer(), &host.weights(engine), &planned).unwrap();
    let pipelines = engine.pipeline_count();
    let mut scratch_after = |steps: usize| {
        for step in 0..steps {
            let tensor = engine.upload(tokens(F32, [2, 1 + step % 6, 24])).unwrap();
            run(engine, plan.recording(LayerCall::new(&tensor, &tensor).appending(&mut cache)));
        }
        engine.scratch_bytes()
    };
    assert_eq!(scratch_after(96), scratch_after(300));
    assert_eq!(engine.pipeline_count(), pipelines);
}

const _: () = {
    const fn can_live_between_frames<T: Send + Sync + 'static>() {}
    can_live_between_frames::<(Layer, LayerWeights, LayerPlan, KvCache, Linear, Rotation, Merge)>();
};
