//! Decoding on selected keys, and latent caches.

use ndarray::{ArrayD, s};
use wgpu_attention::Element::{F16, F32, I8};
use wgpu_attention::{
    Arrays, Attention, CacheShape, Engine, HostTensor, Input, KvCache, Layer, LayerCall,
    LayerWeights, LinearWeights, Outputs, PagedCache, Paging, Pattern, Position, Scores, Tensor,
    Tensors, reference,
};

use super::selector::select;
use super::{empty_lists, floats, random_lists};
use crate::support::{assert_close, assert_refused, both_tilings, full_engine, noise, tolerance};

/// Multiples of 1/64 that every type of cache holds exactly: each 32 columns start with 127/64.
fn exact(shape: &[usize], seed: u64) -> ArrayD<f32> {
    let mut values = noise(shape, seed).mapv(|value| (value * 63.0).round() / 64.0);
    values.slice_mut(s![.., .., .., ..;32]).fill(127.0 / 64.0);
    values
}

fn attend(engine: &Engine, attention: &Attention, inputs: &Tensors) -> ArrayD<f32> {
    let output = floats(engine, &attention.shape(inputs).unwrap().output());
    let recording = engine.record(attention, inputs, &Outputs::new(output.clone())).unwrap();
    engine.submit_blocking(&recording).unwrap();
    engine.download_blocking(&output).unwrap()
}

/// One sequence in a flat and in a paged cache.
struct Both(KvCache, PagedCache, wgpu_attention::Sequence);

impl Both {
    fn new(engine: &Engine, shape: CacheShape) -> Self {
        let mut paged = PagedCache::new(engine, shape, Paging::new(12, 16)).unwrap();
        let sequence = paged.add().unwrap();
        Self(KvCache::new(engine, shape).unwrap(), paged, sequence)
    }

    /// Returns each cache's inputs.
    fn step(&mut self, engine: &Engine, [q, k, v]: [&Tensor; 3]) -> [Tensors; 2] {
        self.1.begin(&[(self.2, k.layout().shape()[2])]).unwrap();
        let appends = self.0.append(k, v).unwrap().then(self.1.append(0, k, v).unwrap());
        engine.submit_blocking(&appends).unwrap();
        [self.0.inputs(q), self.1.inputs(0, q).unwrap()]
    }
}

#[test]
fn each_step_brings_other_lists_to_flat_paged_and_8_bit_caches() {
    let [q, k, v] = [(4, 1), (2, 2), (2, 3)].map(|(heads, seed)| exact(&[1, heads, 100, 16], seed));
    let attention = Attention::new()
        .causal(true)
        .position(Position::alibi())
        .pattern(Pattern::selected(1, 4) | Pattern::window(2, 0));
    for (engine, element) in both_tilings().iter().flat_map(|engine| [(engine, F32), (engine, I8)])
    {
        let mut caches = Both::new(engine, CacheShape::new(1, 2, 128, 16).element(element));
        for rows in [0..97, 97..98, 98..99, 99..100] {
            let lists = random_lists([1, 2, rows.len(), 6], 25, rows.end as u64);
            let (own, so_far) = (s![.., .., rows.clone(), ..], s![.., .., ..rows.end, ..]);
            let arrays = Arrays::new(q.slice(own), k.slice(so_far), v.slice(so_far));
            let expected =
                reference::attend(&attention, &arrays.with(Input::Selected, &lists)).unwrap();
            let [q, k, v] = [&q, &k, &v].map(|all| engine.upload(all.slice(own)).unwrap());
            // A prompt takes other shaders, which one type is enough for.
            let is_checked = |_: &_| rows.len() == 1 || element == F32;
            for inputs in caches.step(engine, [&q, &k, &v]).into_iter().filter(is_checked) {
                let found = attend(
                    engine,
                    &attention,
                    &inputs.with(Input::Selected, engine.upload(&lists).unwrap()),
                );
                assert_close("output", &found, &expected.output.clone().into_dyn(), tolerance(F32));
            }
        }
    }
}

#[test]
fn a_layer_takes_lists_as_one_more_input() {
    let engine = &full_engine();
    let linear = |seed| LinearWeights::new(engine.upload(noise(&[16, 16], seed) / 4.0).unwrap());
    let weights = LayerWeights::new(linear(1), linear(2), linear(3), linear(4));
    let tokens = engine.upload(noise(&[1, 12, 16], 5)).unwrap();
    let lists = engine
        .upload(ndarray::Array2::from_shape_fn((12, 3), |(row, entry)| row as i32 - entry as i32))
        .unwrap();
    let [found, expected] = [Pattern::selected(1, 1), Pattern::window(2, 0)].map(|pattern| {
        let (is_selected, output) =
            (pattern == Pattern::selected(1, 1), floats(engine, &[1, 12, 16]));
        let layer = Layer::new(16, 2, Attention::new().pattern(pattern));
        let mut cache = KvCache::new(engine, layer.cache_shape(1, 12)).unwrap();
        let call = LayerCall::new(&tokens, &output).appending(&mut cache);
        let call = if is_selected { call.with(Input::Selected, &lists) } else { call };
        let plan = engine.plan_layer(&layer, &weights, &call).unwrap();
        engine.submit_blocking(&plan.recording(call).unwrap()).unwrap();
        engine.download_blocking(&output).unwrap()
    });
    assert_close("output", &found, &expected, tolerance(F32));
}

#[test]
fn the_lists_of_a_sequence_whose_keys_never_came_name_nothing() {
    let engine = &full_engine();
    let mut cache = KvCache::new(engine, CacheShape::new(1, 1, 20, 8)).unwrap();
    let keys = engine.upload(noise(&[1, 1, 6, 8], 1)).unwrap();
    let mut dropped = engine.device().create_command_encoder(&Default::default());
    cache.append(&keys, &keys).unwrap().encode(&mut dropped).unwrap();
    let (attention, lists) =
        (Attention::new().pattern(Pattern::selected(1, 1)), empty_lists(engine, [1, 1, 6, 2]));
    let found = select(engine, &attention, &cache.inputs(&keys), &Scores::MeanKeys, &lists);
    assert!(found.iter().all(|&entry| entry > wgpu_attention::MAX_LENGTH as i64), "{found}");
}

/// Appends a prompt and a token to latent caches, and attends from that token.
fn assert_latent_steps(
    engine: &Engine,
    shape: CacheShape,
    [heads, size, values]: [usize; 3],
    pattern: Pattern,
) {
    let (q, keys) = (noise(&[1, heads, 1, size], 1) / 8.0, exact(&[1, 1, 70, size], 2));
    let (attention, lists) =
        (Attention::new().causal(true).pattern(pattern), random_lists([1, 1, 1, 40], 70, 3));
    let arrays =
        Arrays::new(&q, &keys, keys.slice(s![.., .., .., ..values])).with(Input::Selected, &lists);
    let expected = reference::attend(&attention, &arrays).unwrap().output.into_dyn();
    let mut caches = Both::new(engine, shape.latent(values));
    let [prompt, token] =
        [0..69, 69..70].map(|rows| engine.upload(keys.slice(s![.., .., rows, ..])).unwrap());
    let (q, columns) = (
        engine.upload(&q).unwrap(),
        token.with_layout(token.layout().narrow(3, 0..values).unwrap()),
    );
    caches.step(engine, [&q, &prompt, &prompt]);
    for inputs in caches.step(engine, [&q, &token, &columns]) {
        let found = attend(
            engine,
            &attention,
            &inputs.with(Input::Selected, engine.upload(&lists).unwrap()),
        );
        assert_close("output", &found, &expected, tolerance(F32));
    }
}

#[test]
fn a_latent_cache_reads_its_values_from_its_keys() {
    for (engine, element) in both_tilings().iter().flat_map(|engine| [(engine, F16), (engine, I8)])
    {
        let shape = CacheShape::new(1, 1, 80, 48).element(element);
        assert_latent_steps(engine, shape, [2, 48, 36], Pattern::selected(1, 1));
    }
}

#[test]
fn deepseek_decodes_at_sizes_576_and_512() {
    let shape = CacheShape::new(1, 1, 80, 576).element(F16);
    let [_, gpu] = both_tilings();
    assert_latent_steps(&gpu, shape, [128, 576, 512], Pattern::selected(1, 1));
    assert_eq!(KvCache::new(&gpu, shape.latent(512)).unwrap().bytes(), 80 * 576 * 2);
}

#[test]
fn a_latent_sequence_is_forked_saved_and_loaded() {
    let (engine, shape) = (&full_engine(), CacheShape::new(3, 1, 80, 16).element(I8).latent(8));
    let keys = exact(&[1, 1, 21, 16], 2);
    let [prompt, token] =
        [0..20, 20..21].map(|rows| engine.upload(keys.slice(s![.., .., rows, ..])).unwrap());
    let mut cache = PagedCache::new(engine, shape, Paging::new(8, 16)).unwrap();
    let first = cache.add().unwrap();
    cache.begin(&[(first, 20)]).unwrap();
    engine.submit_blocking(&cache.append(0, &prompt, &prompt).unwrap()).unwrap();
    let saved = cache.save_blocking(first).unwrap();
    let (loaded, filling) = cache.load(&saved).unwrap();
    engine.submit_blocking(&filling).unwrap();
    let arrays =
        Arrays::new(keys.slice(s![.., .., 20.., ..]), &keys, keys.slice(s![.., .., .., ..8]));
    let expected = reference::attend(&Attention::new(), &arrays).unwrap().output.into_dyn();
    for sequence in [loaded, cache.fork(first).unwrap()] {
        cache.begin(&[(sequence, 1)]).unwrap();
        engine.submit_blocking(&cache.append(0, &token, &token).unwrap()).unwrap();
        let found = attend(engine, &Attention::new(), &cache.inputs(0, &token).unwrap());
        assert_close("output", &found, &expected, tolerance(F32));
    }
    let plain = CacheShape::new(3, 1, 80, 16).element(I8).value_size(8);
    assert_refused(
        PagedCache::new(engine, plain, Paging::new(8, 16)).unwrap().load(&saved),
        "a latent cache",
    );
}

#[test]
fn a_latent_cache_refuses_what_it_could_not_keep() {
    let (engine, shape) = (&full_engine(), CacheShape::new(1, 2, 20, 8));
    assert_refused(
        KvCache::new(engine, shape.latent(9)),
        "value_size: expected at most the head size",
    );
    assert_refused(KvCache::new(engine, shape.latent(4).elements(I8, F16)), "the cache's values");
    let mut cache = KvCache::new(engine, shape.latent(8)).unwrap();
    let [k, v] =
        [1, 2].map(|seed| engine.upload(HostTensor::from(noise(&[1, 2, 3, 8], seed))).unwrap());
    assert_refused(cache.append(&k, &v), "v: expected k itself or its first columns");
    assert_eq!(cache.lengths(), [0]);

    let linear = LinearWeights::new(floats(engine, &[16, 16]));
    let weights = LayerWeights::new(linear.clone(), linear.clone(), linear.clone(), linear);
    let tokens = floats(engine, &[1, 3, 16]);
    let call = LayerCall::new(&tokens, &tokens).appending(&mut cache);
    assert_refused(engine.plan_layer(&Layer::full(16, 2), &weights, &call), "a latent one");
}
