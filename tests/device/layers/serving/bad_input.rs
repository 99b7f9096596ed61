//! What a paged cache and its layers refuse. Nothing changes then.

use wgpu_attention::Element::{F32, U8};
use wgpu_attention::{
    Attention, CacheShape, Error, LayerCall, Layout, Outputs, PagedCache, Paging, Pattern,
};

use super::layers::{llama, planned};
use super::{HEADS, KEY_HEADS, fill, plan_for};
use crate::layers::host::HostLayer;
use crate::layers::{poisoned, run};
use crate::support::{assert_refused, both_tilings, cramped_engine};

fn shape() -> CacheShape {
    CacheShape::new(3, KEY_HEADS, 20, 8)
}

#[test]
fn a_pool_must_make_sense_and_fit_a_binding() {
    for (shape, paging, message) in [
        (shape(), Paging::new(0, 4), "pages: expected at least 1"),
        (shape(), Paging::new(4, 0), "page_size: expected at least 1"),
        (shape(), Paging::new(4, 4).layers(usize::MAX), "layers: expected at most"),
        (shape(), Paging::new(25, 4), "the cache's keys of one layer"),
        (shape(), Paging::new(1 << 29, 1 << 29), "the cache's keys of one layer"),
        (shape().ring(true), Paging::new(4, 4), "use Paging::window"),
        (shape().element(U8), Paging::new(4, 4), "wrong element type"),
    ] {
        assert_refused(PagedCache::new(&cramped_engine(), shape, paging), message);
    }
}

#[test]
fn a_full_pool_changes_nothing() {
    let mut cache = PagedCache::new(&both_tilings()[0], shape(), Paging::new(3, 4)).unwrap();
    let [first, second] = [cache.add().unwrap(), cache.add().unwrap()];
    fill(&both_tilings()[0], &mut cache, (first, 5), 1, [8, 8]);
    for counts in [[4, 1], [0, 5], [usize::MAX, 0]] {
        let outcome = cache.begin(&[(first, counts[0]), (second, counts[1])]);
        assert!(matches!(outcome, Err(Error::Limit(_))), "{outcome:?}");
        assert_eq!(
            (cache.length(first), cache.length(second), cache.free_pages()),
            (Ok(5), Ok(0), 1)
        );
    }
    cache.add().unwrap();
    assert_refused(cache.fork(first), "the cache's sequences: expected at most 3");
}

#[test]
fn sequences_and_paths_are_checked() {
    let new = || PagedCache::new(&both_tilings()[0], shape(), Paging::new(9, 4)).unwrap();
    let (mut cache, foreign) = (new(), new().add().unwrap());
    let [own, removed] = [cache.add().unwrap(), cache.add().unwrap()];
    cache.remove(removed).unwrap();
    fill(&both_tilings()[0], &mut cache, (own, 6), 1, [8, 8]);
    for other in [removed, foreign] {
        assert_refused(cache.begin(&[(own, 1), (other, 1)]), "removed or foreign");
        assert_refused(cache.remove(other), "removed or foreign");
        assert_refused(cache.save_blocking(other), "removed or foreign");
    }
    assert_refused(cache.begin(&[]), "at least one");
    assert_refused(cache.begin(&[(own, 1), (own, 1)]), "each at most once");
    assert_refused(cache.reorder(&[own], &[1]), "parents: expected indices in 0..1");
    assert_refused(cache.reorder(&[own], &[0, 0]), "wrong shape for parents");
    assert_refused(cache.keep_path(own, 7, &[]), "first_draft");
    for path in [[1, 1], [2, 1], [0, 3]] {
        assert_refused(cache.keep_path(own, 3, &path), "ascending indices among the 3 drafts");
    }
    assert_eq!(cache.length(own), Ok(6));
}

#[test]
fn each_layer_appends_a_batch_once_or_it_does_not_count() {
    let engine = &both_tilings()[0];
    let mut cache = PagedCache::new(engine, shape(), Paging::new(9, 4).layers(2)).unwrap();
    let (sequence, k) = (cache.add().unwrap(), poisoned(engine, F32, &[KEY_HEADS, 3, 8]));
    assert_refused(cache.append(0, &k, &k), "expected one, from begin");
    cache.begin(&[(sequence, 3)]).unwrap();
    assert_refused(cache.inputs(0, &k), "one that has appended this batch");
    assert_refused(cache.append(2, &k, &k), "less than 2");
    assert_refused(
        cache.append(0, &k, &poisoned(engine, F32, &[KEY_HEADS, 2, 8])),
        "wrong shape for v",
    );
    let first = cache.append(0, &k, &k);
    assert_refused(cache.append(0, &k, &k), "has not appended this batch");
    drop(first);
    assert_eq!((cache.length(sequence), cache.free_pages()), (Ok(0), 9));
    assert_refused(cache.append(1, &k, &k), "a batch that was taken back");

    cache.begin(&[(sequence, 3)]).unwrap();
    run(engine, cache.append(0, &k, &k));
    assert_refused(cache.save_blocking(sequence), "keys that the device lacks");
    let fork = cache.fork(sequence).unwrap();
    for own in [sequence, fork] {
        assert_refused(cache.begin(&[(own, 1)]), "lacks those from 0 on");
        cache.truncate(own, 0).unwrap();
    }
    assert_eq!((cache.length(sequence), cache.free_pages()), (Ok(0), 9));
}

#[test]
fn freed_keys_cannot_be_seen_or_come_back() {
    let engine = &both_tilings()[0];
    let mut cache = PagedCache::new(engine, shape(), Paging::new(9, 4).window(2, 0)).unwrap();
    let sequence = cache.add().unwrap();
    for count in [10, 1] {
        fill(engine, &mut cache, (sequence, count), 1, [8, 8]);
    }
    let q = poisoned(engine, F32, &[HEADS, 1, 8]);
    let (inputs, outputs) =
        (cache.inputs(0, &q).unwrap(), Outputs::new(poisoned(engine, F32, &[HEADS, 1, 8])));
    let wider = Attention::new().causal(true).pattern(Pattern::window(3, 0));
    assert_refused(plan_for(engine, &wider, &cache, [8, 8]).recording(&inputs, &outputs), "freed");
    assert_refused(cache.truncate(sequence, 9), "at most 0 or at least 10");
    cache.truncate(sequence, 10).unwrap();
}

#[test]
fn a_layer_refuses_what_does_not_suit_its_batch() {
    let (engine, host) = (&both_tilings()[0], llama());
    let (mut cache, plan) = planned(engine, &host, 1);
    let sequence = cache.add().unwrap();
    cache.begin(&[(sequence, 2)]).unwrap();
    let [x, longer, stacked] =
        [&[2, 24][..], &[3, 24], &[2, 1, 24]].map(|shape| poisoned(engine, F32, shape));
    let call = |x| LayerCall::new(x, x);
    assert_refused(
        plan.recording(call(&longer).paged(&mut cache, 0)),
        "the 2 tokens of the cache's batch",
    );
    assert_refused(plan.recording(call(&stacked).paged(&mut cache, 0)), "all sequences end to end");
    assert_refused(plan.recording(call(&x).paged(&mut cache, 0).positions([1])), "positions");
    assert_refused(plan.recording(call(&x).paged(&mut cache, 0).memory(&x)), "memory");
    assert_refused(plan.recording(call(&x).positions([0, 1])), "a paged cache and a rotation");
    assert_refused(plan.recording(call(&x)), "as planned");
    let weights = host.weights(engine);
    let offset = host.layer().query_offset(0);
    assert_refused(
        engine.plan_layer(&offset, &weights, &call(&x).paged(&mut cache, 0)),
        "query_offset",
    );
    let plain = engine.plan_layer(&host.layer(), &weights, &call(&x)).unwrap();
    assert_refused(plain.recording(call(&x).paged(&mut cache, 0)), "no paged one, as planned");
    drop(plan.recording(call(&x).paged(&mut cache, 0)).unwrap());
}

#[test]
fn a_norm_needs_both_its_setting_and_its_weights() {
    let (engine, plain, x) = (&both_tilings()[0], llama(), Layout::new(F32, [2, 24]));
    let normed = HostLayer { norm_epsilon: Some(1e-6), ..llama() };
    let plan = |layer, weights| engine.plan_layer(&layer, &weights, &LayerCall::new(&x, &x));
    assert_refused(plan(normed.layer(), plain.weights(engine)), "LayerWeights::with_norms");
    assert_refused(plan(plain.layer(), normed.weights(engine)), "Layer::query_key_norm");
    assert_refused(plan(plain.layer().query_key_norm(0.0), normed.weights(engine)), "epsilon");
    let short = poisoned(engine, F32, &[7]);
    let weights = plain.weights(engine).with_norms(&short, &short);
    assert_refused(plan(normed.layer(), weights), "wrong shape for the queries' norm");
}
