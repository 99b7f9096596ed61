//! Seeded arrays and comparisons for all tests.

use std::fmt::Debug;

use ndarray::{ArrayD, ArrayRef, Dimension};
use proptest::test_runner::{Config, RngSeed};
use wgpu_attention::{Arrays, Attended, Attention, Element, Engine, Result, reference};

pub(crate) use crate::devices::{
    adapter, both_tilings, cramped_engine, full_engine, open_with, portable_engine,
};

/// A fixed seed and number of cases, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` is set.
pub(crate) fn seeded(cases: u32) -> Config {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(2026);
    }
    config
}

/// Uniform values in -2..2.
pub(crate) fn noise(shape: &[usize], seed: u64) -> ArrayD<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || 4.0 * random.f32() - 2.0)
}

/// Queries, keys and values of one shape.
pub(crate) fn self_attention(shape: &[usize]) -> Arrays<'static> {
    Arrays::new(noise(shape, 1), noise(shape, 2), noise(shape, 3))
}

/// The share of the largest expected value, or of 1, by which an output may differ.
pub(crate) fn tolerance(element: Element) -> f64 {
    match element {
        Element::F16 => 2e-3,
        Element::BF16 => 1.6e-2,
        _ => 5e-5,
    }
}

/// Fails on NaN too. Expected values at or below -1e30 stand for any such value.
#[track_caller]
pub(crate) fn assert_close<D: Dimension, F: Copy + Into<f64>>(
    what: &str,
    found: &ArrayRef<f32, D>,
    expected: &ArrayRef<F, D>,
    tolerance: f64,
) {
    assert_eq!(found.shape(), expected.shape(), "the shape of {what}");
    let ordinary = expected.iter().map(|&value| value.into()).filter(|&value: &f64| value > -1e30);
    let allowed = tolerance * ordinary.fold(1.0, |largest, value| value.abs().max(largest));
    for ((index, &found), &expected) in found.indexed_iter().zip(expected) {
        let (found, expected) = (f64::from(found), expected.into());
        let is_close =
            if expected <= -1e30 { found <= -1e30 } else { (found - expected).abs() <= allowed };
        assert!(is_close && found.is_finite(), "{what} at {index:?} is {found}, not {expected}");
    }
}

/// As [`assert_close`], where NaN and infinity may be expected too.
#[track_caller]
pub(crate) fn assert_alike<D: Dimension>(
    what: &str,
    found: &ArrayRef<f32, D>,
    expected: &ArrayRef<f64, D>,
    tolerance: f64,
) {
    let (mut found, mut expected) = (found.to_owned(), expected.to_owned());
    for ((index, found), expected) in found.indexed_iter_mut().zip(&mut expected) {
        if !expected.is_finite() {
            let is_same = f64::from(*found) == *expected || (found.is_nan() && expected.is_nan());
            assert!(is_same, "{what} at {index:?} is {found}, not {expected}");
            (*found, *expected) = (0.0, 0.0);
        }
    }
    assert_close(what, &found, &expected, tolerance);
}

#[track_caller]
pub(crate) fn assert_matches(found: &Attended, expected: &Attended<f64>) {
    assert_close("output", &found.output, &expected.output, tolerance(Element::F32));
    assert_close("lse", &found.lse, &expected.lse, tolerance(Element::F32));
}

/// Runs a call on f32 arrays, and compares it with the reference.
#[track_caller]
pub(crate) fn assert_right(engine: &Engine, attention: &Attention, arrays: &Arrays<'_>) {
    let found = engine.attend_blocking(attention, arrays).unwrap();
    assert_matches(&found, &reference::attend(attention, arrays).unwrap());
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(outcome: Result<T>, message: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(message), "{error:?} lacks {message:?}");
}
