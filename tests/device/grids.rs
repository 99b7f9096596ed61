//! Neighbourhoods, chunks and ranges of keys: large grids, caches and rings.

use ndarray::{Array2, ArrayD, s};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Input, Kernel, KvCache, Layer, LayerCall, LayerWeights,
    Layout, Lengths, LinearWeights, Pattern, Position, Tiling, reference,
};

use crate::support::{
    assert_close, assert_refused, assert_right, cramped_engine, full_engine, noise,
    portable_engine, self_attention, tolerance,
};

fn engines() -> [Engine; 3] {
    [
        full_engine().with_kernel(Kernel::Fused).with_tiling(Tiling::Cpu),
        portable_engine().with_kernel(Kernel::Fused).with_tiling(Tiling::Gpu),
        full_engine().with_kernel(Kernel::Staged),
    ]
}

fn causal(pattern: Pattern) -> Attention {
    Attention::new().causal(true).pattern(pattern)
}

#[test]
fn grids_of_many_tiles_match_the_reference() {
    let (image, video) = (Some(&[21, 30][..]), Some(&[6, 7, 15][..]));
    let [k, v] = [1, 2].map(|seed| noise(&[1, 1, 630, 8], seed));
    let arrays = Arrays::new(noise(&[1, 2, 630, 8], 3), k, v);
    let shaw = arrays.clone().with(Input::ShawKeys, noise(&[9, 8], 4));
    for pattern in [
        Pattern::neighbourhood(image, &[7, 5]) | Pattern::global([0, 300]) | Pattern::random(2, 1),
        Pattern::dilated_neighbourhood(image, &[5, 5], &[2, 2]) | Pattern::dilated_window(9, 9, 2),
        Pattern::dilated_neighbourhood(video, &[2, 3, 4], &[1, 1, 2]) | Pattern::keys(40..50),
        Pattern::shifted_chunks(image, &[7, 7], &[3, 3]) | Pattern::chunks(video, &[2, 4, 4]),
    ] {
        let attention = Attention::new().pattern(pattern);
        for engine in &engines()[..2] {
            assert_right(engine, &attention, &arrays);
            assert_right(engine, &attention.clone().position(Position::shaw(4, 4)), &shaw);
        }
        assert_right(&cramped_engine(), &attention, &arrays);
    }
}

/// Feeds a layer whose projections change nothing `step` tokens at a time, and compares it with
/// one call of the reference.
fn check_steps(pattern: &Pattern, is_causal: bool, tokens: usize, capacity: usize, step: usize) {
    let attention = Attention::new().pattern(pattern.clone()).causal(is_causal);
    let array = noise(&[1, tokens, 8], 5);
    let head = array.slice(s![0, .., ..]);
    let expected = reference::attend(&attention, &Arrays::new(head, head, head)).unwrap().output;
    for engine in &engines()[..2] {
        let identity = || LinearWeights::new(engine.upload(Array2::<f32>::eye(8)).unwrap());
        let weights = LayerWeights::new(identity(), identity(), identity(), identity());
        let layer = Layer::full(8, 1).pattern(pattern.clone()).causal(is_causal);
        let shape = layer.cache_shape(1, capacity).ring(tokens > capacity);
        let mut cache = KvCache::new(engine, shape).unwrap();
        let like = Layout::new(Element::F32, [1, step, 8]);
        let planned = LayerCall::new(&like, &like).appending(&mut cache);
        let plan = engine.plan_layer(&layer, &weights, &planned).unwrap();
        let all = engine.upload(&array).unwrap();
        for first in (0..tokens).step_by(step) {
            let rows = all.layout().narrow(1, first..tokens.min(first + step)).unwrap();
            let rows = all.with_layout(rows);
            let recording = plan.recording(LayerCall::new(&rows, &rows).appending(&mut cache));
            block_on(engine.submit(&recording.unwrap())).unwrap();
        }
        let found: ArrayD<f32> = block_on(engine.download(&all)).unwrap();
        let (found, expected) = (found.slice(s![0, .., ..]), expected.slice(s![0, 0, .., ..]));
        assert_close("output", &found, &expected, tolerance(Element::F32));
    }
}

#[test]
fn a_layer_decodes_on_chunks_with_a_flat_cache_and_round_a_ring() {
    let llama = Pattern::chunks(None, &[12]);
    for (capacity, step) in [(128, 1), (128, 70), (12, 1), (16, 5), (81, 70)] {
        check_steps(&llama, true, 128, capacity, step);
    }
    let conformer = Pattern::chunk_window(None, &[8], &[0], &[2], &[0]);
    check_steps(&conformer, false, 100, 24, 8);
}

#[test]
fn a_cache_fills_a_grid_in_order() {
    let video = Pattern::neighbourhood(Some(&[3, 8, 9]), &[2, 3, 3]) | Pattern::keys(0..4);
    for step in [7, 72] {
        check_steps(&video, true, 216, 216, step);
    }
}

#[test]
fn a_wrapped_ring_is_right_or_refused() {
    let (engine, cache) = (&full_engine(), noise(&[24, 8], 1));
    let ring =
        |length| Arrays::new(noise(&[2, 8], 2), &cache, &cache).lengths(Lengths::ring([length]));
    let chunks = |before| Pattern::chunk_window(None, &[10], &[3], &[before], &[0]);
    for length in [24, 25, 1000, (1 << 50) + 5] {
        assert_right(
            engine,
            &causal(chunks(1) | Pattern::chunks(Some(&[24]), &[7])),
            &ring(length),
        );
    }
    for (pattern, cause) in [
        (chunks(3), "the ring still holds"),
        (chunks(0) | Pattern::keys(0..4), "the ring still holds"),
        (Pattern::neighbourhood(None, &[3]), "a neighbourhood"),
        (Pattern::chunks(Some(&[4, 6]), &[2, 2]), "chunks of several axes"),
    ] {
        let attention = causal(pattern);
        assert_right(engine, &attention, &ring(24));
        for length in [25, 1 << 50] {
            assert_refused(engine.attend_blocking(&attention, &ring(length)), cause);
            assert_refused(reference::attend(&attention, &ring(length)), cause);
        }
    }
}

#[test]
fn padded_lengths_hide_the_end_of_a_grid() {
    let attention = Attention::new().pattern(Pattern::neighbourhood(Some(&[12, 12]), &[5, 5]));
    let arrays = self_attention(&[2, 1, 144, 8]).lengths(Lengths::padded([144, 77]));
    engines().iter().for_each(|engine| assert_right(engine, &attention, &arrays));
}
