//! A layer's options of attention, and the lengths of a padded batch.

use ndarray::{Array3, Ix3, array, s};
use wgpu_attention::Element::F32;
use wgpu_attention::{Attention, Input, KvCache, Layer, LayerCall, Pattern, Position};

use super::host::{HostLayer, HostRotary};
use super::{download, poisoned, run, stored};
use crate::support::{assert_close, assert_refused, full_engine, noise, tolerance};

/// With the sizes of [`HostLayer::new`].
fn layer() -> Layer {
    Layer::full(24, 4).key_heads(2).head_size(8)
}

fn tokens(length: usize) -> Array3<f32> {
    noise(&[2, length, 24], 1).into_dimensionality::<Ix3>().unwrap()
}

#[test]
fn each_setter_keeps_the_other_options() {
    let engine = &full_engine();
    let (ids, window) = (array![[0, 0, 0, 0, 1, 1, 1, 1, 1]], Pattern::window(3, 3));
    let attention =
        Attention::new().causal(true).pattern(window.clone()).position(Position::alibi());
    let host = HostLayer::new(attention.scale(0.9).softcap(2.0).query_offset(1));
    let host = HostLayer { segment_ids: Some(ids.clone()), ..host };
    let layer = layer().causal(true).pattern(window).position(Position::alibi());
    let layer = layer.scale(0.9).softcap(2.0).query_offset(1);

    let x = engine.upload(tokens(9)).unwrap();
    let plan = engine.plan_layer(&layer, &host.weights(engine), &LayerCall::new(&x, &x)).unwrap();
    run(engine, plan.recording(LayerCall::new(&x, &x).segment_ids(ids)));
    let expected = host.apply(&tokens(9), &tokens(9), &[]).into_dyn();
    assert_close("output", &download(engine, &x), &expected, tolerance(F32));
}

#[test]
fn a_query_offset_must_put_appended_queries_on_their_keys() {
    let engine = &full_engine();
    let (host, layer) =
        (HostLayer::new(Attention::new().causal(true)), layer().causal(true).query_offset(0));
    let mut cache = KvCache::new(engine, layer.cache_shape(2, 16)).unwrap();
    let (x, y) = (engine.upload(tokens(5)).unwrap(), poisoned(engine, F32, &[2, 5, 24]));
    let call = || LayerCall::new(&x, &y);
    let plan =
        engine.plan_layer(&layer, &host.weights(engine), &call().appending(&mut cache)).unwrap();

    let padded = plan.recording(call().appending_last(&mut cache, &[5, 3]));
    assert_refused(padded, "query_offset: expected none, or -2, where item 1");
    assert_eq!(cache.lengths(), [0, 0]);
    // On an empty cache, 0 is where a whole prompt stands.
    run(engine, plan.recording(call().appending_last(&mut cache, &[5, 0])));
    let expected = host.apply(&tokens(5), &tokens(5), &[]);
    let found = download(engine, &y);
    assert_close(
        "output",
        &found.slice(s![0, .., ..]),
        &expected.slice(s![0, .., ..]),
        tolerance(F32),
    );

    let keys = download(engine, &stored(engine, &cache, Input::K));
    assert_refused(
        plan.recording(call().appending(&mut cache)),
        "query_offset: expected none, or 5",
    );
    assert_eq!(
        (cache.lengths(), download(engine, &stored(engine, &cache, Input::K))),
        (vec![5, 0], keys)
    );
    // The queries of cross-attention have no keys of their own.
    run(engine, plan.recording(call().memory(&x).appending(&mut cache)));
    assert_eq!(cache.lengths(), [10, 5]);
}

#[test]
fn a_padded_batch_equals_its_items_alone() {
    let engine = &full_engine();
    let attention = Attention::new().pattern(Pattern::window(2, 3)).position(Position::alibi());
    let rotary = Some(HostRotary { is_interleaved: false, size: 8, base: 100.0 });
    let (host, lengths) = (HostLayer { rotary, ..HostLayer::new(attention) }, [4, 9]);
    let mut padded = tokens(9);
    padded.slice_mut(s![0, lengths[0].., ..]).fill(f32::NAN);
    let x = engine.upload(&padded).unwrap();
    let (layer, weights) = (host.layer(), host.weights(engine));
    let plan = engine.plan_layer(&layer, &weights, &LayerCall::new(&x, &x)).unwrap();
    let call = || LayerCall::new(&x, &x).padded_lengths(lengths);
    run(engine, plan.recording(call()));

    let found = download(engine, &x);
    for (item, length) in lengths.into_iter().enumerate() {
        let own = s![item..=item, ..length, ..];
        let alone = padded.slice(own).to_owned();
        assert_close("output", &found.slice(own), &host.apply(&alone, &alone, &[]), tolerance(F32));
    }
    // With no keys, too, only the output projection's bias is left.
    let biases = host.apply(&Array3::zeros((1, 5, 24)), &Array3::zeros((1, 0, 24)), &[]);
    assert_close("padding", &found.slice(s![..1, 4.., ..]), &biases, tolerance(F32));

    let mut cache = KvCache::new(engine, layer.cache_shape(2, 9)).unwrap();
    let message = "padded_lengths: expected self-attention with no cache";
    assert_refused(plan.recording(call().memory(&x)), message);
    assert_refused(plan.recording(call().reading(&cache)), message);
    assert_refused(plan.recording(call().appending(&mut cache)), message);
    assert_refused(engine.plan_layer(&layer, &weights, &call().appending(&mut cache)), message);
    assert_eq!(cache.lengths(), [0, 0]);
}
