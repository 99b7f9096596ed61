//! Attention over the application's own pages and packed rows equals that of each sequence alone.

use fastrand::Rng;
use ndarray::{Array2, Array4, Axis, array, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, F16, F32, I8};
use wgpu_attention::{
    Arrays, Attention, HostTensor, Input, Kernel, Lengths, Outputs, Pattern, reference,
};

use super::{HEADS, Heads, KEY_HEADS, end_to_end, exact_heads};
use crate::drawn::Scheme;
use crate::layers::schemes::under;
use crate::layers::{download, poisoned, run};
use crate::support::{
    assert_alike, assert_close, assert_refused, both_tilings, noise, seeded, tolerance,
};

/// Sequences in shuffled pages. Every slot that none of them owns holds NaN.
struct Paged {
    arrays: Arrays<'static>,
    table: Array2<i32>,
}

impl Paged {
    fn new(sequences: &[[Heads; 3]], page_size: usize, element: Element, seed: u64) -> Self {
        let lengths: Vec<_> = sequences.iter().map(|[_, k, _]| k.dim().1).collect();
        let width = lengths.iter().max().unwrap().div_ceil(page_size) + 1;
        let mut free: Vec<_> = (0..sequences.len() * width).collect();
        Rng::with_seed(seed).shuffle(&mut free);
        let pool = |side: usize| {
            let size = sequences[0][side].dim().2;
            Array4::from_elem((free.len(), KEY_HEADS, page_size, size), f32::NAN)
        };
        let (mut pools, mut table) =
            ([pool(1), pool(2)], Array2::from_elem((lengths.len(), width), -1));
        for (item, [_, stored @ ..]) in sequences.iter().enumerate() {
            for key in 0..lengths[item] {
                let page = free[item * width + key / page_size];
                table[[item, key / page_size]] = page as i32;
                for (pool, heads) in pools.iter_mut().zip(stored) {
                    pool.slice_mut(s![page, .., key % page_size, ..]).assign(&heads.slice(s![
                        ..,
                        key,
                        ..
                    ]));
                }
            }
        }
        let starts =
            (0..=sequences.len()).map(|end| sequences[..end].iter().map(|[q, ..]| q.dim().1).sum());
        let q = end_to_end(sequences.iter().map(|[q, ..]| q));
        let [k, v] = pools.each_ref().map(|pool| match element {
            I8 => pool.mapv(|value| (value * 64.0) as i8).into(),
            _ => HostTensor::from(pool.clone()).cast(element),
        });
        let mut arrays = Arrays::new(q, k, v).lengths(Lengths::packed(starts, lengths));
        if element == I8 {
            let [k, v] = pools
                .map(|pool| pool.slice(s![.., .., .., ..;32]).mapv(|first| first.abs() / 127.0));
            arrays = arrays.with(Input::KScales, k).with(Input::VScales, v);
        }
        Self { arrays, table }
    }
}

/// Each has so many rows and keys.
fn sequences(counts: &[(usize, usize)], sizes: (usize, usize), seed: u64) -> Vec<[Heads; 3]> {
    let each = counts.iter().zip(0..).map(|(&(rows, keys), item)| {
        let shapes =
            [[HEADS, rows, sizes.0], [KEY_HEADS, keys, sizes.0], [KEY_HEADS, keys, sizes.1]];
        [0, 1, 2].map(|role| exact_heads(shapes[role], seed ^ (3 * item + role as u64)))
    });
    each.collect()
}

fn patterns() -> impl Strategy<Value = Pattern> {
    prop_oneof![
        Just(Pattern::full()),
        (0..20_usize, 1..4_usize).prop_map(|(left, step)| Pattern::dilated_window(left, 2, step)),
        (0..9_usize).prop_map(|left| Pattern::window(left, 0) | Pattern::keys(0..1)),
    ]
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_sequence_sees_another(
        (scheme, element, sizes, page_size) in prop::sample::select(vec![
            (Scheme::None, F32, (8, 8), 16),
            (Scheme::T5, F16, (5, 7), 3),
            (Scheme::Alibi, I8, (40, 6), 4),
        ]),
        counts in prop::collection::vec((prop_oneof![0..3_usize, 0..70_usize], 1..90_usize), 2..5),
        (pattern, causal) in (patterns(), any::<bool>()),
        (tiling, is_on_device) in (0..2_usize, any::<bool>()),
        seed: u64,
    ) {
        let engine = &both_tilings()[tiling];
        let counts: Vec<_> = counts.into_iter().map(|(rows, earlier)| (rows, rows + earlier)).collect();
        let (positioned, tables) = under(scheme, HEADS, sizes);
        let attention = positioned.pattern(pattern).causal(causal);
        let with_tables = |arrays| tables.iter().fold(arrays, |all: Arrays, (input, table)| all.with(*input, table.clone()));
        let mut sequences = sequences(&counts, sizes, seed);
        let poisoned_item = seed as usize % counts.len();
        sequences[poisoned_item].iter_mut().for_each(|heads| heads.fill(f32::NAN));
        let Paged { arrays, table } = Paged::new(&sequences, page_size, element, seed);

        let inputs = engine.upload_all(&with_tables(arrays.page_table(&table))).unwrap();
        let inputs = if is_on_device && element == F32 {
            let Paged { arrays, .. } = Paged::new(&sequences, page_size, element, seed);
            let table = engine.upload(table.mapv(i32::cast_unsigned)).unwrap();
            arrays.map(|_, array| engine.upload(array).unwrap()).with(Input::PageTable, table)
        } else {
            inputs
        };
        let rows = counts.iter().map(|(rows, _)| rows).sum();
        let outputs = Outputs::new(poisoned(engine, F32, &[HEADS, rows, sizes.1]));
        run(engine, engine.plan(&attention, &inputs, &outputs).unwrap().recording(&inputs, &outputs));
        let (output, mut start) = (download(engine, outputs.output()), 0);
        for (item, [q, k, v]) in sequences.into_iter().enumerate() {
            let found = output.slice(s![.., start..start + counts[item].0, ..]);
            start += counts[item].0;
            if item != poisoned_item {
                let expected = reference::attend(&attention, &with_tables(Arrays::new(q, k, v))).unwrap();
                assert_close("output", &found, &expected.output.index_axis(Axis(0), 0), tolerance(F32));
            }
        }
    }
}

#[test]
fn a_page_past_the_pool_on_the_device_spoils_the_rows_that_would_see_it() {
    let attention = Attention::new().causal(true);
    // The second page starts at key 16, and the third is past the sequence's end.
    for rows in [2, 17] {
        let [q, k, v] = [([4, rows, 8], 1), ([2, 17, 8], 2), ([2, 17, 8], 3)]
            .map(|(shape, seed)| exact_heads(shape, seed));
        let whole = reference::attend(&attention, &Arrays::new(&q, &k, &v)).unwrap().output;
        let [cpu, gpu] = both_tilings();
        for engine in &[cpu, gpu.with_kernel(Kernel::Staged), gpu] {
            let [k, v] = [&k, &v].map(|heads| {
                let mut pages = Array4::zeros((2, KEY_HEADS, 16, 8));
                pages.slice_mut(s![0, .., .., ..]).assign(&heads.slice(s![.., ..16, ..]));
                pages.slice_mut(s![1, .., ..1, ..]).assign(&heads.slice(s![.., 16.., ..]));
                engine.upload(pages).unwrap()
            });
            for page in [1, 2, (1 << 24) + 1, u32::MAX] {
                let inputs = wgpu_attention::Tensors::new(engine.upload(&q).unwrap(), &k, &v)
                    .with(Input::PageTable, engine.upload(array![0, page, u32::MAX]).unwrap())
                    .lengths(Lengths::packed([0, rows], [17]));
                let outputs = Outputs::new(poisoned(engine, F32, &[1, HEADS, rows, 8]));
                let plan = engine.plan(&attention, &inputs, &outputs).unwrap();
                run(engine, plan.recording(&inputs, &outputs));
                let mut expected = whole.clone();
                if page > 1 {
                    expected.slice_mut(s![.., .., -1, ..]).fill(f64::NAN);
                }
                let found = download(engine, outputs.output());
                assert_alike("output", &found, &expected.into_dyn(), tolerance(F32));
            }
        }
    }
}

#[test]
fn nan_stays_in_its_packed_document() {
    let ids = Array2::from_shape_fn((1, 90), |(_, token)| (token / 37) as i64);
    let attention = Attention::new();
    let clean = [1, 2, 3].map(|seed| noise(&[1, 2, 90, 8], seed));
    let [q, k, v] = clean.clone();
    let expected = reference::attend(&attention, &Arrays::new(q, k, v).segment_ids(ids.clone()))
        .unwrap()
        .output;
    let [q, k, v] = clean.map(|mut heads| {
        heads.slice_mut(s![.., .., 37..74, ..]).fill(f32::NAN);
        heads
    });
    for engine in &both_tilings() {
        let arrays = Arrays::new(&q, &k, &v).segment_ids(ids.clone());
        let found = engine.attend_blocking(&attention, &arrays).unwrap().output;
        for rows in [0..37, 74..90] {
            let own = s![.., .., rows, ..];
            assert_close("output", &found.slice(own), &expected.slice(own), tolerance(F32));
        }
        assert!(found.slice(s![.., .., 37..74, ..]).iter().all(|value| value.is_nan()));
    }
}

#[test]
fn wrong_tables_and_starts_are_refused_by_name() {
    let Paged { arrays, table } = Paged::new(&sequences(&[(2, 5), (1, 9)], (8, 8), 1), 4, F32, 1);
    let refused = |arrays: Arrays, message| {
        assert_refused(both_tilings()[0].attend_blocking(&Attention::new(), &arrays), message);
        assert_refused(reference::attend(&Attention::new(), &arrays), message);
    };
    for page in [8, -1] {
        let mut table = table.clone();
        table[[1, 2]] = page;
        refused(arrays.clone().page_table(&table), "page_table: expected pages in 0..8");
    }
    let arrays = arrays.page_table(&table);
    for starts in [vec![0, 4, 3], vec![1, 2, 3], vec![0, 1, 2], vec![]] {
        refused(
            arrays.clone().lengths(Lengths::packed(starts, [5, 9])),
            "query_starts: expected starts that ascend",
        );
    }
    refused(arrays.clone().lengths(Lengths::packed([0, 2, 3], [5, 17])), "key_lengths");
    refused(
        arrays.with(Input::Bias, noise(&[3, 16], 1)),
        "bias: expected none beside query_starts",
    );
}
