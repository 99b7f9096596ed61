//! The scores and weights of chosen rows.

use std::ops::Range;

use ndarray::{Array1, Array4, ArrayD, s};
use pollster::block_on;
use wgpu_attention::position::T5Buckets;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Error, Input, Inspection, Lengths, Mismatch, Pattern,
    Position, reference,
};

use crate::support::{assert_close, both_tilings, cramped_engine, full_engine, noise, tolerance};

const HEADS: usize = 4;
const QUERIES: usize = 45;
const KEYS: usize = 70;
const SIZE: usize = 16;
/// `1 / sqrt(SIZE)`.
const SCALE: f32 = 0.25;
const ROWS: Range<usize> = 7..41;

/// Two items, two key heads, and more keys than queries.
fn arrays() -> Arrays<'static> {
    let [k, v] = [2, 3].map(|seed| noise(&[2, 2, KEYS, SIZE], seed));
    Arrays::new(noise(&[2, HEADS, QUERIES, SIZE], 1), k, v)
}

fn inspect(engine: &Engine, attention: &Attention, arrays: &Arrays<'_>) -> Inspection {
    block_on(engine.inspect(attention, arrays, ROWS)).unwrap()
}

fn reference_weights(attention: &Attention, arrays: &Arrays<'_>) -> Array4<f64> {
    let weights = reference::attend_with_weights(attention, arrays).unwrap().weights.unwrap();
    weights.slice_move(s![.., .., ROWS, ..])
}

/// The vector along the last axis at `index`.
fn vector(tensor: &ArrayD<f32>, index: &[usize]) -> Array1<f32> {
    let lane =
        index.iter().fold(tensor.view(), |view, &at| view.index_axis_move(ndarray::Axis(0), at));
    lane.iter().copied().collect()
}

/// `scores` gives the content and position scores from the head, the distance, `q` and `k`.
#[track_caller]
fn assert_scores(
    position: Position,
    arrays: &Arrays<'_>,
    scores: impl Fn(usize, i64, Array1<f32>, Array1<f32>) -> (f32, f32),
) {
    let [q, k] = [Input::Q, Input::K].map(|input| arrays.get(input).unwrap().values().to_owned());
    let expected = Array4::from_shape_fn((2, HEADS, ROWS.len(), KEYS), |(item, head, row, key)| {
        let row = ROWS.start + row;
        let distance = key as i64 - (KEYS - QUERIES + row) as i64;
        scores(head, distance, vector(&q, &[item, head, row]), vector(&k, &[item, head / 2, key]))
    });
    // Hidden pairs have their scores too, and the cap changes only the weights.
    let pattern = Pattern::window(30, 9) | Pattern::global([40]) | Pattern::random(2, 1);
    let attention = Attention::new().position(position).pattern(pattern).softcap(3.0);
    let weights = reference_weights(&attention, arrays);
    let tolerance = tolerance(Element::F32);
    for engine in both_tilings() {
        let seen = inspect(&engine, &attention, arrays);
        assert_close("content", &seen.content, &expected.mapv(|both| both.0), tolerance);
        assert_close("position", &seen.position, &expected.mapv(|both| both.1), tolerance);
        assert_close("weights", &seen.weights, &weights, tolerance);
    }
}

#[test]
fn without_a_scheme_position_scores_are_zero() {
    assert_scores(Position::none(), &arrays(), |_, _, q, k| (SCALE * q.dot(&k), 0.0));
}

#[test]
fn t5_scores() {
    let (table, buckets) = (noise(&[16, HEADS], 4), T5Buckets::two_way(16, 20).unwrap());
    let arrays = arrays().with(Input::T5Table, table.clone());
    assert_scores(Position::t5_two_way(20), &arrays, |head, distance, q, k| {
        (SCALE * q.dot(&k), table[[buckets.bucket(distance), head]])
    });
}

#[test]
fn alibi_scores() {
    assert_scores(Position::alibi(), &arrays(), |head, distance, q, k| {
        (SCALE * q.dot(&k), -0.25_f32.powi(head as i32 + 1) * distance.abs() as f32)
    });
}

#[test]
fn shaw_scores() {
    let table = noise(&[9, SIZE], 4);
    let arrays = arrays().with(Input::ShawKeys, table.clone());
    assert_scores(Position::shaw(6, 2), &arrays, |_, distance, q, k| {
        let shaw_key = vector(&table, &[(distance.clamp(-6, 2) + 6) as usize]);
        (SCALE * q.dot(&k), SCALE * q.dot(&shaw_key))
    });
}

#[test]
fn transformer_xl_scores() {
    let (table, [u, v]) = (noise(&[HEADS, 61, SIZE], 4), [5, 6].map(|n| noise(&[HEADS, SIZE], n)));
    let arrays = arrays()
        .with(Input::XlKeys, table.clone())
        .with(Input::XlContentBias, u.clone())
        .with(Input::XlPositionBias, v.clone());
    assert_scores(Position::transformer_xl(50, 10), &arrays, |head, distance, q, k| {
        let xl_key = vector(&table, &[head, (distance.clamp(-50, 10) + 50) as usize]);
        let [u, v] = [&u, &v].map(|bias| vector(bias, &[head]));
        (SCALE * (&q + u).dot(&k), SCALE * (&q + v).dot(&xl_key))
    });
}

#[test]
fn whatever_goes_by_row_follows_the_chosen_rows() {
    let flags = |shape: &[usize], seed| noise(shape, seed).mapv(|value| value > -1.0);
    let mask = flags(&[2, 1, QUERIES, KEYS], 4).into_dimensionality().unwrap();
    let counts = noise(&[HEADS, 6, 9], 5).mapv(|value| (value * 1.5) as u32);
    let pattern = Pattern::mask(mask)
        | Pattern::blocks(8, counts.into_dimensionality().unwrap())
        | Pattern::global([40]);
    let attention = Attention::new().causal(true).pattern(pattern);
    let arrays = arrays()
        .with(Input::Bias, noise(&[QUERIES, KEYS], 6))
        .with(Input::QueryMask, flags(&[2, QUERIES], 7))
        .with(Input::QGlobal, noise(&[2, HEADS, QUERIES, SIZE], 8))
        .with(Input::KGlobal, noise(&[2, 2, KEYS, SIZE], 9))
        .with(Input::VGlobal, noise(&[2, 2, KEYS, SIZE], 10))
        .lengths(Lengths::cached([KEYS, 52]));
    let expected = reference_weights(&attention, &arrays);
    for engine in [&full_engine(), &cramped_engine()] {
        let seen = inspect(engine, &attention, &arrays);
        assert_close("weights", &seen.weights, &expected, tolerance(Element::F32));
    }
}

#[test]
fn a_few_rows_of_an_input_too_long_for_all_its_weights() {
    const TOKENS: usize = 200_000;
    const FIRST: usize = 150_000;
    let [q, k] = [1, 2].map(|seed| noise(&[TOKENS, 4], seed));
    let pattern = Pattern::bigbird(64, 2, 3, 7) | Pattern::global([FIRST + 1]);
    let attention = Attention::new().position(Position::alibi()).pattern(pattern);
    let arrays = Arrays::new(&q, &k, &k);
    let seen = block_on(full_engine().inspect(&attention, &arrays, FIRST..FIRST + 3)).unwrap();

    let of_pairs = |score: &dyn Fn(usize, usize) -> f32| {
        Array4::from_shape_fn((1, 1, 3, TOKENS), |(.., row, key)| score(FIRST + row, key))
    };
    let content = of_pairs(&|i, j| 0.5 * (0..4).map(|at| q[[i, at]] * k[[j, at]]).sum::<f32>());
    let position = of_pairs(&|i, j| i.abs_diff(j) as f32 / -256.0);
    let rows = Arrays::new(q.slice(s![FIRST..FIRST + 3, ..]), &k, &k);
    let expected = reference::attend_with_weights(&attention.query_offset(FIRST as i64), &rows);
    let tolerance = tolerance(Element::F32);
    assert_close("content", &seen.content, &content, tolerance);
    assert_close("position", &seen.position, &position, tolerance);
    assert_close("weights", &seen.weights, &expected.unwrap().weights.unwrap(), tolerance);
}

#[test]
fn the_mean_weight_by_distance_is_over_rows_and_items() {
    let (attention, lengths) = (Attention::new().pattern(Pattern::window(20, 3)), [KEYS, 52]);
    let arrays = arrays().lengths(Lengths::cached(lengths));
    let weights = reference_weights(&attention, &arrays);
    let means = inspect(&full_engine(), &attention, &arrays).mean_weight_by_distance(3).unwrap();

    // The last row of the longer item to key 0, and the first row of either to its last key.
    assert_eq!(means.keys().copied().collect::<Vec<_>>(), Vec::from_iter(-65..=37));
    for (distance, mean) in means {
        let at_distance = |(item, row): (usize, usize)| {
            let position = lengths[item] - QUERIES + ROWS.start + row;
            let key = position.checked_add_signed(distance as isize)?;
            (key < lengths[item]).then(|| weights[[item, 3, row, key]])
        };
        let pairs = ndarray::indices((2, ROWS.len())).into_iter().filter_map(at_distance);
        let expected = Array1::from_iter(pairs).mean().unwrap();
        assert!((mean - expected).abs() < 1e-6, "{mean} at {distance} is not {expected}");
    }
}

#[test]
fn rows_and_heads_that_do_not_exist_say_which_do() {
    let of_rows = |rows| block_on(full_engine().inspect(&Attention::new(), &arrays(), rows));
    let past_the_end = Mismatch::new("rows", "a range within 0..45", "40..46");
    assert_eq!(of_rows(40..46), Err(Error::Value(past_the_end)));
    assert!(matches!(of_rows(Range { start: 3, end: 2 }), Err(Error::Value(_))));

    let no_rows = of_rows(45..45).unwrap();
    assert_eq!(no_rows.weights.dim(), (2, HEADS, 0, KEYS));
    assert!(no_rows.mean_weight_by_distance(0).unwrap().is_empty());
    let no_head = Mismatch::new("head", "one of 0..4", 4);
    assert_eq!(no_rows.mean_weight_by_distance(4), Err(Error::Value(no_head)));
}
