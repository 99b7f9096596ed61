//! Attention over a cache, a few tokens at a time, equals one causal call.

use fastrand::Rng;
use ndarray::{ArrayD, Axis, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::{
    Arrays, CacheShape, Engine, Input, KvCache, Layout, Lengths, Outputs, Pattern, Tensor, Tensors,
    Tiling, reference,
};

use super::schemes::{SCHEMES, under};
use super::{download, noise_in, poisoned, run};
use crate::drawn::Scheme;
use crate::support::{
    assert_close, both_tilings, cramped_engine, full_engine, noise, portable_engine, seeded,
    tolerance,
};

const HEADS: usize = 4;
const KEY_HEADS: usize = 2;

#[derive(Clone, Debug)]
struct Stream {
    scheme: Scheme,
    /// Of the cache.
    element: Element,
    sizes: (usize, usize),
    batch: usize,
    pattern: Pattern,
    tokens: usize,
    capacity: usize,
    /// The most tokens of one step.
    step: usize,
    /// About as many keys as a ring had before these tokens, all zero.
    earlier: u64,
    seed: u64,
}

/// Every scheme in f32, and half-precision caches at odd sizes.
fn streams() -> impl Strategy<Value = Stream> {
    let mut variants = SCHEMES.map(|scheme| (scheme, F32, (8, 8))).to_vec();
    variants.extend([(Scheme::None, F16, (5, 7)), (Scheme::Alibi, BF16, (7, 3))]);
    // Steps of 2, and of 3 or 4, have kernels of their own, so each variant takes only one of those.
    let steps = [2..3, 3..5_usize].into_iter().cycle();
    let variants = prop::sample::select(variants.into_iter().zip(steps).collect::<Vec<_>>());
    let variants =
        variants.prop_flat_map(|(own, few)| (Just(own), prop_oneof![Just(1), few, 5..12_usize]));
    (variants, 1..4_usize, any::<u64>()).prop_map(
        |(((scheme, element, sizes), step), batch, seed)| Stream {
            scheme,
            element,
            sizes,
            batch,
            pattern: Pattern::full(),
            tokens: 0,
            capacity: 0,
            step,
            earlier: 0,
            seed,
        },
    )
}

fn within_the_capacity() -> impl Strategy<Value = Stream> {
    (streams(), 4..40_usize, 0..30_usize).prop_flat_map(|(stream, tokens, spare)| {
        let part = prop_oneof![
            3 => (0..9_usize, 0..3_usize, 1..4_usize).prop_map(|(l, r, step)| Pattern::dilated_window(l, r, step)),
            1 => prop::collection::vec(0..tokens, 1..3).prop_map(Pattern::global),
            1 => any::<u64>().prop_map(|seed| Pattern::random(4, seed)),
            1 => (2..6_usize, any::<u64>()).prop_map(|(block, seed)| Pattern::random_blocks(2, block, seed)),
            1 => Just(Pattern::bigbird_blocks(3, 3, 1, 1, 5)),
        ];
        prop::collection::vec(part, 0..4).prop_map(move |parts| {
            let pattern = parts.into_iter().reduce(|a, b| a | b).unwrap_or_default();
            Stream { pattern, tokens, capacity: tokens + spare, ..stream.clone() }
        })
    })
}

fn round_a_ring() -> impl Strategy<Value = Stream> {
    let earlier = prop::sample::select(vec![0, 0, (1 << 32) - 20, 1 << 50]);
    (streams(), 0..7_usize, 1..3_usize, 0..2_usize, earlier).prop_map(
        |(stream, left, dilation, spare, earlier)| {
            let capacity = left * dilation + stream.step + spare;
            let pattern = Pattern::dilated_window(left, 0, dilation);
            Stream { pattern, tokens: 8 * capacity, capacity, earlier, ..stream }
        },
    )
}

fn check(engine: &Engine, stream: &Stream) {
    let Stream { element, sizes, batch, tokens, capacity, step, earlier, seed, .. } = *stream;
    let (positioned, tables) = under(stream.scheme, HEADS, sizes);
    let attention = positioned.causal(true).pattern(stream.pattern.clone());
    let q = noise(&[batch, HEADS, tokens, sizes.0], seed);
    let [k, v] = [(sizes.0, 1), (sizes.1, 2)].map(|(size, stream)| {
        noise_in(element, &[batch, KEY_HEADS, tokens, size], seed ^ stream).values().to_owned()
    });
    let [all_k, all_v] = [&k, &v].map(|array| {
        let zeros =
            ArrayD::zeros(vec![batch, KEY_HEADS, capacity.min(earlier as usize), array.shape()[3]]);
        ndarray::concatenate![Axis(2), zeros, *array]
    });
    let arrays = Arrays::new(&q, all_k, all_v);
    let arrays = tables.iter().fold(arrays, |all, (input, table)| all.with(*input, table));
    let expected = reference::attend(&attention, &arrays).unwrap().output;

    let shape = CacheShape::new(batch, KEY_HEADS, capacity, sizes.0).value_size(sizes.1);
    let mut cache = KvCache::new(engine, shape.element(element).ring(tokens > capacity)).unwrap();
    let tables: Vec<_> =
        tables.iter().map(|(input, table)| (*input, engine.upload(table).unwrap())).collect();
    let inputs = |cache: &KvCache, q: &Tensor| {
        let mut inputs = cache.inputs(q);
        if earlier > 0 {
            // A cache starts empty, so its tensors serve as a ring that has had whole rounds before.
            let [k, v] = [Input::K, Input::V].map(|input| inputs.get(input).unwrap());
            let skipped = earlier - earlier % capacity as u64;
            let lengths = cache.lengths().into_iter().map(|length| skipped + length);
            inputs = Tensors::new(q, k, v).lengths(Lengths::ring(lengths));
        }
        tables.iter().fold(inputs, |all, (input, table)| all.with(*input, table))
    };
    let like = |size| engine.allocate(Layout::new(F32, [batch, HEADS, step, size])).unwrap();
    let plan = engine
        .plan(&attention, &inputs(&cache, &like(sizes.0)), &Outputs::new(like(sizes.1)))
        .unwrap();

    let (mut random, mut done) = (Rng::with_seed(seed), vec![0; batch]);
    while done.iter().any(|&done| done < tokens) {
        let rows = random.usize(1..=step);
        let counts: Vec<_> = done
            .iter()
            .map(|done| random.usize(..=2 * rows).min(rows).min(tokens - done))
            .collect();
        // Each item's next tokens, after padding.
        let next = |array: &ArrayD<f32>, padding: f32| {
            let mut part =
                ArrayD::from_elem(vec![batch, array.shape()[1], rows, array.shape()[3]], padding);
            for (item, (&first, &count)) in done.iter().zip(&counts).enumerate() {
                part.slice_mut(s![item, .., rows - count.., ..]).assign(&array.slice(s![
                    item,
                    ..,
                    first..first + count,
                    ..
                ]));
            }
            engine.upload(part).unwrap()
        };
        let outputs = Outputs::new(poisoned(engine, F32, &[batch, HEADS, rows, sizes.1]));
        let appended =
            cache.append_last(&next(&k, f32::NAN), &next(&v, f32::NAN), &counts).unwrap();
        let attended = plan.recording(&inputs(&cache, &next(&q, 0.0)), &outputs);
        run(engine, attended.map(|attended| appended.then(attended)));
        let found = download(engine, outputs.output());
        for (item, (done, count)) in done.iter_mut().zip(counts).enumerate() {
            assert_close(
                &format!("item {item} from token {done}"),
                &found.slice(s![item, .., rows - count.., ..]),
                &expected.slice(s![item, .., *done..*done + count, ..]),
                tolerance(F32),
            );
            *done += count;
        }
    }
    assert_eq!(cache.lengths(), vec![tokens as u64; batch]);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn steps_equal_one_call(stream in within_the_capacity()) {
        check(&full_engine(), &stream);
    }

    #[test]
    fn a_stream_round_a_ring_equals_one_windowed_call(stream in round_a_ring()) {
        check(&full_engine(), &stream);
    }

    #[test]
    fn both_in_the_gpu_tiling(stream in prop_oneof![within_the_capacity(), round_a_ring()]) {
        check(&portable_engine().with_tiling(Tiling::Gpu), &stream);
    }
}

#[test]
fn head_size_128_in_both_tilings() {
    let flat = Stream {
        scheme: Scheme::None,
        element: F32,
        sizes: (128, 128),
        batch: 2,
        pattern: Pattern::full(),
        tokens: 150,
        capacity: 160,
        step: 8,
        earlier: 0,
        seed: 1,
    };
    let ring = Stream { pattern: Pattern::window(70, 0), capacity: 80, ..flat.clone() };
    for engine in both_tilings() {
        check(&engine, &flat);
        check(&engine, &ring);
    }
}

#[test]
fn a_cache_larger_than_a_binding() {
    for (capacity, tokens) in [(300, 300), (220, 500)] {
        let stream = Stream {
            scheme: Scheme::Alibi,
            element: F32,
            sizes: (8, 8),
            batch: 2,
            pattern: Pattern::window(150, 0),
            tokens,
            capacity,
            step: 70,
            earlier: 0,
            seed: 1,
        };
        check(&cramped_engine(), &stream);
    }
}
