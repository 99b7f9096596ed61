//! Several items read one projected memory.

use ndarray::{Axis, Ix3};
use wgpu_attention::Element::F32;
use wgpu_attention::{Attention, KvCache, LayerCall};

use super::host::HostLayer;
use super::{download, poisoned, run};
use crate::support::{assert_close, assert_refused, both_tilings, full_engine, noise, tolerance};

#[test]
fn beams_give_what_copies_of_their_memories_give() {
    let (host, memory) = (HostLayer::new(Attention::new()), noise(&[2, 37, 24], 1));
    for engine in &both_tilings() {
        let (layer, weights) = (host.layer(), host.weights(engine));
        let mut cache = KvCache::new(engine, layer.cache_shape(2, 40)).unwrap();
        let (input, output) =
            (engine.upload(noise(&[5, 1, 24], 2)).unwrap(), poisoned(engine, F32, &[5, 1, 24]));
        let call = || LayerCall::new(&input, &output);
        let plan =
            engine.plan_layer(&layer, &weights, &call().reading_items(&cache, &[0; 5])).unwrap();
        run(engine, plan.append(&engine.upload(&memory).unwrap(), &mut cache));
        for items in [[0, 0, 0, 1, 1], [1, 0, 1, 1, 0]] {
            run(engine, plan.recording(call().reading_items(&cache, &items)));
            let found = download(engine, &output);
            let copies = memory.select(Axis(0), &items).into_dimensionality::<Ix3>().unwrap();
            let copied = call().memory(&engine.upload(copies).unwrap());
            run(engine, engine.plan_layer(&layer, &weights, &copied).unwrap().recording(copied));
            assert_close("output", &found, &download(engine, &output), tolerance(F32));
        }
    }
}

#[test]
fn items_that_the_cache_lacks_are_refused() {
    let engine = &full_engine();
    let (shape, q) = (
        HostLayer::new(Attention::new()).layer().cache_shape(2, 40),
        poisoned(engine, F32, &[3, 4, 1, 8]),
    );
    let cache = KvCache::new(engine, shape).unwrap();
    assert_refused(cache.inputs_for(&q, &[0, 1, 2]), "indices below the cache's 2");
    assert_refused(cache.inputs_for(&q, &[0, 1]), "items");
    assert_refused(
        KvCache::new(engine, shape.ring(true)).unwrap().inputs_for(&q, &[0; 3]),
        "a ring",
    );
}
