//! Batches that are padded at the end, and keys that serve every item of a batch.

use ndarray::{Array2, ArrayD, s};
use wgpu_attention::{
    Arrays, Attention, Engine, Input, Kernel, Layout, Lengths, Pattern, Tiling, reference,
};

use crate::layers::schemes::{SCHEMES, under};
use crate::support::{
    assert_matches, assert_refused, cramped_engine, full_engine, noise, portable_engine,
    self_attention,
};

const TOKENS: usize = 150;
const LENGTHS: [usize; 4] = [70, TOKENS, 0, 1];

fn kernels() -> [Engine; 5] {
    [
        full_engine(),
        full_engine().with_tiling(Tiling::Cpu),
        portable_engine().with_tiling(Tiling::Gpu),
        full_engine().with_kernel(Kernel::Staged),
        cramped_engine(),
    ]
}

/// Noise whose padded tokens hold `padding`.
fn padded(heads: usize, seed: u64, padding: f32) -> ArrayD<f32> {
    let mut array = noise(&[LENGTHS.len(), heads, TOKENS, 8], seed);
    for (item, length) in LENGTHS.into_iter().enumerate() {
        array.slice_mut(s![item, .., length.., ..]).fill(padding);
    }
    array
}

#[test]
fn padded_lengths_equal_padding_masks() {
    let mask = Array2::from_shape_fn((LENGTHS.len(), TOKENS), |(item, at)| at < LENGTHS[item]);
    for scheme in SCHEMES {
        let (positioned, tables) = under(scheme, 4, (8, 8));
        let arrays = |padding| {
            let [q, k, v] =
                [(4, 1), (2, 2), (2, 3)].map(|(heads, seed)| padded(heads, seed, padding));
            tables.iter().fold(Arrays::new(q, k, v), |all, (input, table)| all.with(*input, table))
        };
        let masked = arrays(0.0).with(Input::KeyMask, &mask).with(Input::QueryMask, &mask);
        let with_lengths = arrays(f32::NAN).lengths(Lengths::padded(LENGTHS));
        let mut patterns = vec![Pattern::full(), Pattern::dilated_window(5, 3, 2)];
        let mut engines = kernels().to_vec();
        if scheme == SCHEMES[0] {
            patterns
                .push(Pattern::window(4, 4) | Pattern::global([0, 100]) | Pattern::random(3, 1));
        } else {
            engines.truncate(1);
        }
        for pattern in patterns {
            let attention = positioned.clone().pattern(pattern);
            let expected = reference::attend(&attention, &masked).unwrap();
            assert_eq!(reference::attend(&attention, &with_lengths).unwrap(), expected);
            for engine in &engines {
                assert_matches(
                    &engine.attend_blocking(&attention, &with_lengths).unwrap(),
                    &expected,
                );
            }
        }
    }
}

#[test]
fn padded_rows_are_never_scheduled() {
    let real_rows_only = Pattern::from_fn(|query, _| {
        assert!(query < 5, "row {query} is padding");
        true
    });
    let arrays = self_attention(&[2, 1, 40, 8]).lengths(Lengths::padded([5, 3]));
    let found = full_engine().attend_blocking(&Attention::new().pattern(real_rows_only), &arrays);
    assert_matches(&found.unwrap(), &reference::attend(&Attention::new(), &arrays).unwrap());
}

#[test]
fn padded_lengths_with_no_clear_meaning_are_refused() {
    let (plain, arrays) = (Attention::new(), || self_attention(&[2, 1, 6, 8]));
    let fewer_queries = arrays().with(Input::Q, noise(&[2, 1, 4, 8], 1));
    for (attention, arrays, message) in [
        (
            &plain,
            arrays().lengths(Lengths::padded([6, 7])),
            "padded_lengths: expected at most the number",
        ),
        (&plain, arrays().lengths(Lengths::padded([6])), "padded_lengths: expected [2], found [1]"),
        (
            &plain,
            fewer_queries.lengths(Lengths::padded([4, 4])),
            "padded_lengths: expected as many queries",
        ),
        (
            &plain.clone().query_offset(1),
            arrays().lengths(Lengths::padded([6, 6])),
            "query_offset: expected",
        ),
    ] {
        assert_refused(full_engine().attend_blocking(attention, &arrays), message);
        assert_refused(reference::attend(attention, &arrays), message);
    }
}

#[test]
fn later_lengths_replace_those_of_another_kind() {
    let attend = |arrays| reference::attend(&Attention::new().causal(true), &arrays).unwrap();
    let padded = |arrays: Arrays<'static>| arrays.lengths(Lengths::padded([2, 5]));
    let arrays = self_attention(&[2, 1, 6, 8]);
    for earlier in [Lengths::cached([6, 3]), Lengths::ring([9, 9]), Lengths::packed([0, 6], [4])] {
        assert_eq!(attend(padded(arrays.clone().lengths(earlier))), attend(padded(arrays.clone())));
    }
}

#[test]
fn keys_of_one_item_serve_every_item() {
    let attention = Attention::new()
        .pattern(Pattern::window(60, 60) | Pattern::global([0, 100]) | Pattern::random(3, 1));
    let arrays = |items: usize| {
        let shared = |seed| {
            let one = noise(&[1, 2, TOKENS, 8], seed);
            one.broadcast(vec![items, 2, TOKENS, 8]).unwrap().to_owned()
        };
        Arrays::new(noise(&[3, 4, TOKENS, 8], 1), shared(2), shared(3))
            .with(Input::QGlobal, noise(&[3, 4, TOKENS, 8], 4))
            .with(Input::KGlobal, shared(5))
            .with(Input::VGlobal, shared(6))
    };
    for lengths in [[TOKENS; 3], [120, TOKENS, 7]] {
        let [shared, copied] = [1, 3].map(|items| arrays(items).lengths(Lengths::cached(lengths)));
        let expected = reference::attend(&attention, &copied).unwrap();
        assert_eq!(reference::attend(&attention, &shared).unwrap(), expected);
        for engine in kernels() {
            assert_matches(&engine.attend_blocking(&attention, &shared).unwrap(), &expected);
        }
    }
    assert_refused(full_engine().attend_blocking(&attention, &arrays(2)), "k: expected [3 or 1, 2");
}

#[test]
fn a_refusal_of_five_axes_says_how_to_fold_them() {
    let (shape, message) = ([2, 3, 4, 5, 8], "fold the leading ones into one, as [6, 4, 5, 8]");
    assert_refused(
        full_engine().attend_blocking(&Attention::new(), &self_attention(&shape)),
        message,
    );
    assert_refused(Layout::from_shape(wgpu_attention::Element::F32, &shape), message);
}
