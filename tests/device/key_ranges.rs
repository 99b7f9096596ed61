//! A call on a range of the keys is the whole call with the other keys masked.

use std::ops::Range;

use ndarray::{Array1, ArrayD, Axis, Slice, array};
use wgpu_attention::{Arrays, Attention, Input, Kernel, Lengths, Pattern, Tiling, reference};

use crate::drawn::Scheme;
use crate::gradients::{assert_gradients, output_gradients};
use crate::layers::schemes::under;
use crate::support::{assert_matches, assert_refused, cramped_engine, full_engine, noise};

const KEYS: usize = 300;
const RANGES: [Range<usize>; 4] = [0..7, 165..290, 201..202, 20..20];

fn narrowed<T: Clone>(array: &ArrayD<T>, keys: &Range<usize>) -> ArrayD<T> {
    array.slice_axis(Axis(2), Slice::from(keys.clone())).to_owned()
}

fn masked<'a>(whole: &Arrays<'a>, keys: &Range<usize>) -> Arrays<'a> {
    whole.clone().with(Input::KeyMask, Array1::from_shape_fn(KEYS, |key| keys.contains(&key)))
}

#[test]
fn in_both_passes_on_either_kernel_and_in_chunks() {
    let (attention, tables) = under(Scheme::Deberta, 2, (16, 16));
    let attention = attention.pattern(Pattern::dilated_window(60, 9, 2) | Pattern::keys(0..3));
    let [q, k, v] =
        [(3, 1), (KEYS, 2), (KEYS, 3)].map(|(rows, seed)| noise(&[1, 2, rows, 16], seed));
    let whole = Arrays::new(&q, &k, &v).with(Input::Bias, noise(&[3, KEYS], 4));
    let whole = tables.iter().fold(whole, |all, (input, table)| all.with(*input, table));
    for keys in &RANGES {
        let expected = reference::attend(&attention, &masked(&whole, keys)).unwrap();
        let part =
            whole.clone().with(Input::K, narrowed(&k, keys)).with(Input::V, narrowed(&v, keys));
        let part = part.key_range(keys.clone(), KEYS);
        assert_eq!(reference::attend(&attention, &part).unwrap(), expected);
        for engine in [cramped_engine(), cramped_engine().with_kernel(Kernel::Staged)] {
            assert_matches(&engine.attend_blocking(&attention, &part).unwrap(), &expected);
        }
        assert_gradients(&full_engine(), &attention, &part, &output_gradients(&attention, &part));
    }
}

/// Beside a bias, the kernel reads the scales from a copy.
#[test]
fn with_eight_bit_keys_and_in_pages() {
    let (engine, attention) = (full_engine().with_tiling(Tiling::Gpu), Attention::new());
    let (q, bias) = (noise(&[1, 1, 1, 8], 1), noise(&[KEYS], 2));
    let bytes = noise(&[1, 1, KEYS, 8], 3).mapv(|number| (number * 40.0) as i8);
    let scales = noise(&[1, 1, KEYS, 1], 4).mapv(|number| number / 40.0);
    let arrays = |bytes: ArrayD<i8>, scales: ArrayD<f32>| {
        let arrays = Arrays::new(&q, bytes.clone(), bytes).with(Input::Bias, &bias);
        arrays.with(Input::KScales, scales.clone()).with(Input::VScales, scales)
    };
    let whole = arrays(bytes.clone(), scales.clone());
    let paged = whole.clone().page_table(&array![[0]]).lengths(Lengths::cached([KEYS]));
    for keys in &RANGES {
        let expected = reference::attend(&attention, &masked(&whole, keys)).unwrap();
        for part in [arrays(narrowed(&bytes, keys), narrowed(&scales, keys)), paged.clone()] {
            let found = engine.attend_blocking(&attention, &part.key_range(keys.clone(), KEYS));
            assert_matches(&found.unwrap(), &expected);
        }
    }
}

#[test]
fn a_range_must_fit_the_keys() {
    let x = noise(&[4, 8], 1);
    let attend = |arrays: Arrays<'_>| reference::attend(&Attention::new(), &arrays);
    let arrays = || Arrays::new(&x, &x, &x);
    assert_refused(attend(arrays().key_range(7..11, 10)), "a range within 0..10");
    assert_refused(attend(arrays().key_range(2..5, 10)), "k with all 10 keys");
    assert_refused(
        attend(arrays().key_range(0..2, 4).lengths(Lengths::ring([4]))),
        "none in a ring",
    );
}
