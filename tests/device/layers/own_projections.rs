//! A layer that starts from the caller's queries, keys and values decodes as a whole one does.

use ndarray::{Array3, s};
use wgpu_attention::Element::F32;
use wgpu_attention::Projection::{Key, Output, Query, Value};
use wgpu_attention::{
    Attention, Engine, GlobalForm, KvCache, LayerCall, LayerWeights, Linear, PagedCache, Paging,
    Pattern, Projection, Tensor,
};

use super::host::{HostLayer, HostRotary};
use super::{download, poisoned, run};
use crate::support::{assert_close, assert_refused, both_tilings, full_engine, noise, tolerance};

fn project(
    engine: &Engine,
    weights: &LayerWeights,
    projection: Projection,
    input: &Tensor,
) -> Tensor {
    let weights = weights.get(projection).unwrap();
    let output = poisoned(
        engine,
        F32,
        &[1, input.layout().shape()[1], weights.weight().layout().shape()[0]],
    );
    run(engine, Linear::new(engine, weights, input, &output).unwrap().recording(input, &output));
    output
}

#[test]
fn steps_on_each_cache_give_what_one_call_gives() {
    let rotary =
        HostRotary { is_interleaved: false, size: 8, base: 100.0 }.rotary().axes([0, 1, 2, 1]);
    let host = HostLayer::new(Attention::new().causal(true));
    let (layer, tokens) = (host.layer().rotary(rotary), noise(&[1, 22, 24], 1));
    let positions = Array3::from_shape_fn((3, 1, 22), |(axis, _, row)| (row / (axis + 1)) as i64);
    for engine in &both_tilings() {
        let (weights, whole) = (host.weights(engine), poisoned(engine, F32, tokens.shape()));
        let call = LayerCall::new(&engine.upload(&tokens).unwrap(), &whole)
            .rotary_positions(positions.clone());
        run(engine, engine.plan_layer(&layer, &weights, &call).unwrap().recording(call));
        let whole = download(engine, &whole);

        let mut flat = KvCache::new(engine, layer.cache_shape(1, 32)).unwrap();
        let mut paged =
            PagedCache::new(engine, layer.cache_shape(1, 32), Paging::new(2, 16)).unwrap();
        let (sequence, mut plans) = (paged.add().unwrap(), [None, None]);
        for rows in [0..20, 20..21, 21..22] {
            let own = s![.., rows.clone(), ..];
            let input = engine.upload(tokens.slice(own)).unwrap();
            let [q, k, v] = [Query, Key, Value].map(|own| project(engine, &weights, own, &input));
            paged.begin(&[(sequence, rows.len())]).unwrap();
            for (index, plan) in plans.iter_mut().enumerate() {
                let attended = poisoned(engine, F32, q.layout().shape());
                let call = LayerCall::projected(&q, &k, &v, &attended)
                    .rotary_positions(positions.slice(s![.., .., rows.clone()]).to_owned());
                let call =
                    if index == 0 { call.appending(&mut flat) } else { call.paged(&mut paged, 0) };
                let plan = plan.get_or_insert_with(|| {
                    engine.plan_layer(&layer, &LayerWeights::without_projections(), &call).unwrap()
                });
                run(engine, plan.recording(call));
                let found = download(engine, &project(engine, &weights, Output, &attended));
                assert_close("output", &found, &whole.slice(own).into_dyn(), tolerance(F32));
            }
        }
    }
}

#[test]
fn weights_and_calls_that_do_not_match_are_refused() {
    let (engine, host) = (&full_engine(), HostLayer::new(Attention::new()));
    let (layer, whole, none) =
        (host.layer(), host.weights(engine), LayerWeights::without_projections());
    let [tokens, q, k] = [24, 32, 16].map(|width| poisoned(engine, F32, &[1, 5, width]));
    let call = || LayerCall::projected(&q, &k, &k, &q);
    assert_refused(engine.plan_layer(&layer, &whole, &call()), "without_projections");
    assert_refused(
        engine.plan_layer(&layer, &none, &LayerCall::new(&tokens, &tokens)),
        "LayerCall::projected",
    );
    assert_refused(engine.plan_layer(&layer, &none, &LayerCall::projected(&q, &q, &k, &q)), "keys");
    assert_refused(
        engine.plan_layer(&layer, &none, &LayerCall::projected(&q, &k, &k, &tokens)),
        "output",
    );
    assert_refused(engine.plan_layer(&layer, &none, &call().memory(&tokens)), "a memory");
    assert_refused(
        engine.plan_layer(&layer, &none, &call().rotary_positions(Array3::zeros((1, 1, 5)))),
        "a rotation",
    );
    assert_refused(
        engine.plan_layer(
            &layer.pattern(Pattern::global([0])).global_form(GlobalForm::Separate),
            &none,
            &call(),
        ),
        "global_form",
    );
}
