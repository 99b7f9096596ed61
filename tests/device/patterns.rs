//! Patterns: what `Coverage` reports, what the kernels weigh, and the random draw.

use std::collections::HashMap;

use pollster::block_on;
use wgpu_attention::ndarray::{Array2, Array3, Array4, array, s};
use wgpu_attention::{
    Arrays, Attention, Coverage, Element, Error, Input, Layout, Layouts, Lengths, Mismatch,
    Outputs, Pattern, reference,
};

use crate::support::full_engine;

const MOST_TOKENS: usize = 64;

fn with(pattern: Pattern) -> Attention {
    Attention::new().pattern(pattern)
}

fn coverage(pattern: Pattern, tokens: usize) -> Coverage {
    Coverage::new(&with(pattern), tokens, tokens).unwrap()
}

fn window(each_side: usize) -> Pattern {
    Pattern::window(each_side, each_side)
}

/// Equal scores and one-hot values, so that the output of a row is its weights.
fn revealing(tokens: usize) -> Arrays<'static> {
    let zeros = Array2::<f32>::zeros((tokens, 4));
    let one_hot = Array2::<f32>::eye(MOST_TOKENS).slice_move(s![..tokens, ..]);
    Arrays::new(zeros.clone(), zeros, one_hot)
}

/// The reported mask, and the pairs that the staged and the fused kernel weigh, equal `expected`.
#[track_caller]
fn assert_names(pattern: &Pattern, expected: &Array2<bool>) {
    let (attention, tokens) = (with(pattern.clone()), expected.nrows());
    assert_eq!(coverage(pattern.clone(), tokens).mask(0, 0).unwrap(), expected, "{pattern:?}");
    let staged =
        block_on(full_engine().attend_with_weights(&attention, &revealing(tokens))).unwrap();
    let fused = full_engine().attend_blocking(&attention, &revealing(tokens)).unwrap();
    for (kernel, weights) in [("staged", staged.weights.unwrap()), ("fused", fused.output)] {
        assert!(weights.iter().all(|&weight| weight >= 0.0), "{kernel}, {pattern:?}");
        let has_weight = weights.slice(s![0, 0, .., ..tokens]).mapv(|weight| weight > 0.0);
        assert_eq!(has_weight, expected, "{kernel}, {pattern:?}");
    }
}

fn mask_of(tokens: usize, is_visible: impl Fn(usize, usize) -> bool) -> Array2<bool> {
    Array2::from_shape_fn((tokens, tokens), |(i, j)| is_visible(i, j))
}

#[test]
fn known_patterns_have_their_pairs_as_reported_and_as_weights() {
    let (global, dilated) = (|| Pattern::global([0, 1]), |n| Pattern::dilated_window(n, n, n));
    for (tokens, pattern, pairs) in [
        (32, window(2), 154),
        (32, Pattern::global([0]), 63),
        (32, window(0) | Pattern::random(3, 42), 128),
        (32, window(2) | global(), 268),
        (32, window(2) | global() | Pattern::random(3, 42), 358),
        (64, window(3), 436),
        (64, window(3) | global() | Pattern::random(5, 42), 984),
        (32, dilated(2), 148),
        (64, dilated(3), 412),
        (64, dilated(3) | window(3) | global(), 892),
    ] {
        let reported = coverage(pattern.clone(), tokens);
        assert_eq!(reported.pairs(), pairs, "{pattern:?}");
        let mask = reported.mask(0, 0).unwrap();
        assert_eq!(mask.iter().filter(|&&is_named| is_named).count() as u64, pairs);
        assert_names(&pattern, &mask);
    }
}

#[test]
fn longformer_is_a_dilated_window_and_global_tokens() {
    let is_global = |token| [0, 17].contains(&token);
    let is_near = |i: usize, j| [0, 2, 4, 6].contains(&i.abs_diff(j));
    let expected = mask_of(40, |i, j| is_near(i, j) || is_global(i) || is_global(j));
    assert_names(&Pattern::longformer(6, 2, [0, 17]), &expected);
}

#[test]
fn bigbird_is_a_window_leading_tokens_and_random_keys() {
    let parts = window(2) | Pattern::global([0, 1]) | Pattern::random(3, 9);
    assert_names(&Pattern::bigbird(5, 2, 3, 9), &coverage(parts, 40).mask(0, 0).unwrap());
}

#[test]
fn bigbird_in_blocks_is_bigbird_over_the_blocks() {
    let blocks = coverage(Pattern::bigbird(3, 1, 2, 9), 16).mask(0, 0).unwrap();
    // The last block is short.
    let expected = mask_of(62, |i, j| blocks[[i / 4, j / 4]]);
    assert_names(&Pattern::bigbird_blocks(4, 3, 1, 2, 9), &expected);
}

#[test]
fn a_neighbourhood_moves_inward_at_a_border() {
    let rows = |size, dilation| {
        let coverage = coverage(Pattern::dilated_neighbourhood(None, &[size], &[dilation]), 7);
        (0..7).map(|row| coverage.keys_of_row(0, 0, row).unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(rows(3, 1), [0, 0, 1, 2, 3, 4, 4].map(|first| [first, first + 1, first + 2]));
    assert_eq!(rows(2, 1), [0, 0, 1, 2, 3, 4, 5].map(|first| [first, first + 1]));
    assert_eq!(rows(3, 2), [0, 1, 0, 1, 2, 1, 2].map(|first| [first, first + 2, first + 4]));
    assert_eq!(rows(3, 3)[..3], [vec![0, 3, 6], vec![1, 4], vec![2, 5]]);
}

#[test]
fn shifted_chunks_are_the_windows_that_swin_rolls_and_masks() {
    // After rolling by the shift, a token has a window, and a side of the seam on each axis.
    let place = |token: usize| {
        [(token / 8, 4), (token % 8, 8)].map(|(x, length)| ((x + length - 2) % length / 4, x < 2))
    };
    let expected = mask_of(32, |i, j| place(i) == place(j));
    for shift in [[2, 2], [-2, 6]] {
        assert_names(&Pattern::shifted_chunks(Some(&[4, 8]), &[4, 4], &shift), &expected);
    }
}

#[test]
fn a_range_of_keys_gives_its_own_rows_nothing() {
    let prefix = Pattern::window(usize::MAX, 0) | Pattern::keys(0..5);
    assert_names(&prefix, &mask_of(20, |i, j| j <= i || j < 5));
    assert_names(
        &(Pattern::keys(17..usize::MAX) | Pattern::keys(3..3)),
        &mask_of(20, |_, j| j >= 17),
    );
}

#[test]
fn a_row_off_the_grid_gets_only_the_range_of_keys() {
    let pattern =
        Pattern::neighbourhood(None, &[3]) | Pattern::chunks(None, &[4]) | Pattern::keys(2..3);
    for position in [-1, 6] {
        assert_eq!(keys_at(with(pattern.clone()), position, 6), [2]);
    }
}

#[test]
fn grids_and_ranges_leave_the_random_draw_alone() {
    let random = || Pattern::random(4, 42) | Pattern::random_blocks(1, 3, 7);
    let parts = Pattern::dilated_neighbourhood(Some(&[5, 8]), &[2, 3], &[2, 2])
        | Pattern::chunks(None, &[6])
        | Pattern::keys(9..20);
    let mask = |pattern| coverage(pattern, 40).mask(0, 0).unwrap();
    assert_names(&(parts.clone() | random()), &(mask(parts) | mask(random())));
}

#[test]
fn huge_numbers_on_a_grid_have_their_plain_meaning() {
    let (grid, huge) = (Some(&[4, 5][..]), usize::MAX);
    let check = |pattern: Pattern, is_visible: fn(usize, usize) -> bool| {
        let expected = mask_of(20, is_visible);
        assert_names(&pattern, &expected);
        let weights =
            reference::attend_with_weights(&with(pattern), &revealing(20)).unwrap().weights;
        assert_eq!(weights.unwrap().slice(s![0, 0, .., ..]).mapv(|weight| weight > 0.0), expected);
    };
    check(Pattern::neighbourhood(grid, &[huge, huge]), |_, _| true);
    check(Pattern::dilated_neighbourhood(grid, &[huge, huge], &[1, huge]), |i, j| i % 5 == j % 5);
    check(Pattern::shifted_chunks(grid, &[huge, huge], &[i64::MIN, 2]), |i, j| {
        (i % 5 < 2) == (j % 5 < 2)
    });
    check(Pattern::chunk_window(None, &[huge], &[7], &[huge], &[0]), |i, j| i >= 7 || j < 7);
    check(Pattern::chunk_window(None, &[2], &[i64::MAX], &[0], &[huge]), |i, j| {
        j.div_ceil(2) >= i.div_ceil(2)
    });
    // Whole lines are counted at once.
    let tall = coverage(Pattern::neighbourhood(Some(&[1 << 17, 2]), &[huge, huge]), 1 << 18);
    assert_eq!(tall.pairs(), 1 << 36);
}

#[test]
fn a_wrong_grid_is_named() {
    let grid = Some(&[2, 4][..]);
    let chunks = |shift, before, after| Pattern::chunk_window(grid, &[2, 2], shift, before, after);
    let neighbourhood =
        |shape: &[usize]| Pattern::neighbourhood(Some(shape), &vec![3; shape.len()]);
    let dilated = |dilation| Pattern::dilated_neighbourhood(grid, &[3, 3], dilation);
    for (pattern, argument, is_shape) in [
        (neighbourhood(&[3, 3]), "neighbourhood shape", true),
        (neighbourhood(&[8, 0]), "neighbourhood shape", true),
        (neighbourhood(&[]), "neighbourhood shape", true),
        (neighbourhood(&[2, 2, 2, 1]), "neighbourhood shape", true),
        // This product wraps round to 8.
        (neighbourhood(&[usize::MAX / 2 + 5, 2]), "neighbourhood shape", true),
        (Pattern::neighbourhood(None, &[3, 3]), "neighbourhood size", true),
        (Pattern::neighbourhood(grid, &[3, 0]), "neighbourhood size", false),
        (dilated(&[1]), "neighbourhood dilation", true),
        (dilated(&[0, 1]), "neighbourhood dilation", false),
        (Pattern::chunks(Some(&[7]), &[2]), "chunks shape", true),
        (Pattern::chunks(None, &[]), "chunks size", true),
        (Pattern::chunks(None, &[0]), "chunks size", false),
        (chunks(&[0], &[0, 0], &[0, 0]), "chunks shift", true),
        (chunks(&[0, 0], &[], &[0, 0]), "chunks before", true),
        (chunks(&[0, 0], &[0, 0], &[0, 0, 0]), "chunks after", true),
        (Pattern::keys(std::ops::Range { start: 3, end: 2 }), "keys", false),
    ] {
        let attention = with(pattern);
        let error = Coverage::new(&attention, 8, 8).unwrap_err();
        assert_eq!(full_engine().attend_blocking(&attention, &revealing(8)).unwrap_err(), error);
        match (error, is_shape) {
            (Error::Shape(wrong), true) | (Error::Value(wrong), false) => {
                assert_eq!(wrong.argument, argument)
            }
            (error, _) => panic!("{argument}: {error:?}"),
        }
    }
}

#[test]
fn a_predicate_joins_other_parts() {
    let pattern = Pattern::from_fn(|i, j| j % 5 == 0 && j < i) | window(1);
    assert_names(&pattern, &mask_of(37, |i, j| j % 5 == 0 && j < i || i.abs_diff(j) <= 1));
}

#[test]
fn a_predicate_sees_positions_and_a_mask_sees_rows() {
    let keys_of_first_row = |pattern| {
        let coverage = Coverage::new(&with(pattern), 2, 6).unwrap();
        coverage.keys_of_row(0, 0, 0).unwrap()
    };
    assert_eq!(keys_of_first_row(Pattern::from_fn(|i, j| i == j)), [4]);
    let diagonal = Array4::from_shape_fn([1, 1, 2, 6], |(_, _, row, key)| row == key);
    assert_eq!(keys_of_first_row(Pattern::mask(diagonal)), [0]);
}

#[test]
fn coverage_answers_questions_on_the_host() {
    let attention = with(window(1) | Pattern::global([0])).causal(true);
    let coverage = Coverage::new(&attention, 5, 5).unwrap();
    assert_eq!((coverage.pairs(), coverage.sparsity()), (12, 1.0 - 12.0 / 25.0));
    assert_eq!(coverage.keys_of_row(0, 0, 0).unwrap(), [0]);
    assert_eq!(coverage.keys_of_row(0, 0, 4).unwrap(), [0, 3, 4]);
    let density = array![[0.75, 0.0, 0.0], [0.75, 0.75, 0.0], [0.5, 0.5, 1.0]];
    assert_eq!(coverage.block_density(0, 0, 2).unwrap(), density);
}

#[test]
fn coverage_tells_batch_items_and_heads_apart() {
    let by_item = array![[false, false, false], [false, false, true]];
    let by_head = Pattern::blocks(2, array![[[0, 0], [0, 0]], [[3, 0], [0, 0]]]);
    let x = Layout::new(Element::F32, [2, 2, 3, 1]);
    let layouts = Layouts::new(x, x, x).global_mask(by_item);
    let coverage = Coverage::of(&with(Pattern::global_mask() | by_head), &layouts).unwrap();
    let first_row = |item, head| coverage.keys_of_row(item, head, 0).unwrap();
    assert_eq!(
        [first_row(0, 0), first_row(0, 1), first_row(1, 0), first_row(1, 1)],
        [vec![], vec![0, 1], vec![2], vec![0, 1, 2]]
    );
    assert_eq!(coverage.pairs(), 4 + 5 + 9);
}

#[test]
fn coverage_counts_a_million_tokens_but_refuses_their_mask() {
    let coverage = coverage(window(128), 1_000_000);
    assert_eq!(coverage.pairs(), 257 * 1_000_000 - 128 * 129);
    assert!(matches!(coverage.mask(0, 0), Err(Error::Limit(_))));
}

#[test]
fn questions_about_what_does_not_exist_say_what_does() {
    let coverage = coverage(window(1), 5);
    let message = |item, head, row| coverage.keys_of_row(item, head, row).unwrap_err().to_string();
    assert_eq!(message(1, 0, 0), "batch item: expected one of 0..1, found 1");
    assert_eq!(message(0, 2, 0), "head: expected one of 0..1, found 2");
    assert_eq!(message(0, 0, 5), "row: expected one of 0..5, found 5");
    assert!(matches!(coverage.block_density(0, 0, 0), Err(Error::Value(_))));
}

fn keys_at(attention: Attention, position: i64, keys: usize) -> Vec<usize> {
    let coverage = Coverage::new(&attention.query_offset(position), 1, keys).unwrap();
    coverage.keys_of_row(0, 0, 0).unwrap()
}

/// The keys come from a separate program that follows the manual's description of the draw.
/// Stored seeds depend on them, so they must never change.
#[test]
fn the_random_draw_is_pinned() {
    for (seed, position, keys) in [
        (42, 0, [51, 107, 129, 932]),
        (42, 1, [332, 361, 577, 701]),
        (42, 999, [68, 663, 775, 907]),
        (42, -3, [205, 299, 691, 757]),
        (0, 0, [190, 444, 820, 821]),
        (u64::MAX, 500, [401, 750, 881, 963]),
    ] {
        assert_eq!(keys_at(with(Pattern::random(4, seed)), position, 1000), keys);
    }
    let longest = keys_at(with(Pattern::random(3, 7)), (1 << 29) - 1, 1 << 29);
    assert_eq!(longest, [146_609_311, 486_269_980, 528_923_526]);

    let bigbird = with(Pattern::bigbird(5, 2, 3, 42));
    assert_eq!(keys_at(bigbird.clone(), 20, 64), [0, 1, 18, 19, 20, 21, 22, 24, 36, 54]);
    assert_eq!(keys_at(bigbird.causal(true), 20, 64), [0, 1, 5, 7, 17, 18, 19, 20]);
    let in_blocks = keys_at(with(Pattern::bigbird_blocks(4, 3, 1, 2, 42)), 20, 64);
    assert_eq!(in_blocks, [0..4, 16..32, 40..44].into_iter().flatten().collect::<Vec<_>>());
}

/// Fails if the counts are too uneven for `cells` equal chances: Pearson's statistic may pass its
/// mean by five standard deviations.
#[track_caller]
fn assert_uniform(draws: impl Iterator<Item = Vec<usize>>, cells: usize) {
    let mut counts = HashMap::<_, f64>::new();
    draws.for_each(|keys| *counts.entry(keys).or_default() += 1.0);
    assert_eq!(counts.len(), cells);
    let mean = counts.values().sum::<f64>() / cells as f64;
    let statistic: f64 = counts.values().map(|count| (count - mean).powi(2) / mean).sum();
    let freedom = cells as f64 - 1.0;
    assert!(statistic < freedom + 5.0 * (2.0 * freedom).sqrt(), "{statistic}: {counts:?}");
}

#[test]
fn every_set_of_candidates_is_equally_likely() {
    const DRAWS: usize = 20_000;
    // There are 56 ways to choose 3 of 8.
    let over_rows = Coverage::new(&with(Pattern::random(3, 42)), DRAWS, 8).unwrap();
    assert_uniform((0..DRAWS).map(|row| over_rows.keys_of_row(0, 0, row).unwrap()), 56);

    let of_seed = |seed| keys_at(with(Pattern::bigbird(3, 1, 3, seed)).causal(true), 10, 20);
    assert_uniform((0..DRAWS as u64).map(of_seed), 56);
}

#[test]
fn a_causal_draw_does_not_depend_on_later_keys() {
    let attention = with(Pattern::bigbird(4, 1, 3, 5)).causal(true);
    let whole = Coverage::new(&attention, 50, 50).unwrap();
    for row in 0..50 {
        let step = keys_at(attention.clone(), row as i64, row + 1);
        assert_eq!(step, whole.keys_of_row(0, 0, row).unwrap());
    }
}

#[test]
fn wide_windows_and_too_many_random_keys_name_every_key() {
    for pattern in [
        window(1000),
        window(usize::MAX),
        window(1) | Pattern::random(1000, 0),
        Pattern::random_blocks(usize::MAX, 8, 0),
    ] {
        assert_names(&pattern, &mask_of(20, |_, _| true));
    }
}

#[test]
fn bad_parts_are_named_on_the_host_and_in_a_call() {
    let value = |name, expected, found| Error::Value(Mismatch::new(name, expected, found));
    let shape = |name, expected, found| Error::Shape(Mismatch::new(name, expected, found));
    let no_size = || value("block size", "at least 1", "0");
    for (pattern, error) in [
        (Pattern::global([3, 8]), value("global token", "a position below 8", "8")),
        (Pattern::bigbird(3, 10, 0, 0), value("global token", "a position below 8", "9")),
        (Pattern::dilated_window(1, 1, 0), value("dilation", "at least 1", "0")),
        (Pattern::longformer(4, 0, []), value("dilation", "at least 1", "0")),
        (Pattern::random_blocks(1, 0, 0), no_size()),
        (Pattern::bigbird_blocks(0, 3, 1, 1, 0), no_size()),
        (Pattern::blocks(0, Array3::ones([1, 1, 1])), no_size()),
        (
            Pattern::blocks(3, Array3::ones([1, 2, 2])),
            shape("block_mask", "[1, 3, 3]", "[1, 2, 2]"),
        ),
        (
            Pattern::mask(Array4::default([1, 1, 8, 7])),
            shape("mask", "[1, 1, 8 or 1, 8 or 1]", "[1, 1, 8, 7]"),
        ),
    ] {
        let attention = with(window(1) | pattern);
        assert_eq!(Coverage::new(&attention, 8, 8).unwrap_err(), error);
        assert_eq!(full_engine().attend_blocking(&attention, &revealing(8)).unwrap_err(), error);
    }
    let (attention, error) =
        (with(window(1) | Pattern::global_mask()), shape("global_mask", "[1, 8]", "[1, 7]"));
    let arrays = revealing(8).global_mask(Array2::default([1, 7]));
    assert_eq!(Coverage::of(&attention, &arrays.layouts().unwrap()).unwrap_err(), error);
    assert_eq!(full_engine().attend_blocking(&attention, &arrays).unwrap_err(), error);
}

#[test]
fn a_count_that_covers_all_candidates_draws_nothing() {
    const TOKENS: u64 = 16_384;
    let billion = 1_000_000_000;
    for (pattern, pairs) in [
        (window(3) | Pattern::random(billion, 1), TOKENS * TOKENS),
        (Pattern::random_blocks(billion, 2, 1), TOKENS * TOKENS),
        // The window leaves no more than 8,883 candidates.
        (window(7500) | Pattern::random(10_000, 1), TOKENS * TOKENS),
        // The other key of a row's own block is neither in the window nor in a candidate.
        (window(0) | Pattern::random_blocks(billion, 2, 1), TOKENS * (TOKENS - 1)),
    ] {
        let (attention, tokens) = (with(pattern), TOKENS as usize);
        assert_eq!(Coverage::new(&attention, tokens, tokens).unwrap().pairs(), pairs);
        let [heads, output] = [Layout::new(Element::F32, [tokens, 4]); 2];
        let plan = full_engine().plan(
            &attention,
            &Layouts::new(heads, heads, heads),
            &Outputs::new(output),
        );
        assert!(plan.unwrap().scratch_bytes() < 100 << 20);
    }
}

#[test]
fn too_many_random_keys_are_refused_before_any_is_drawn() {
    let is_refused =
        |error| matches!(error, Some(Error::Limit(limit)) if limit.argument == "pattern");
    let layouts = |batch, heads| {
        let [q, k] = [heads, 1].map(|heads| Layout::new(Element::F32, [batch, heads, 65_536, 1]));
        Layouts::new(q, k, k)
    };
    let plan = |pattern, layouts: &Layouts| {
        let output = *layouts.get(Input::Q).unwrap();
        full_engine().plan(&with(pattern), layouts, &Outputs::new(output)).err()
    };
    let by_item = layouts(64, 1).lengths(Lengths::cached(65_000..65_064));
    for (pattern, layouts) in [
        (Pattern::random(1_000_000_000, 1), &layouts(1, 1)),
        (Pattern::random(65_000, 1), &layouts(1, 1)),
        (Pattern::random(3000, 1) | Pattern::random(3000, 2), &layouts(1, 1)),
        (Pattern::random_blocks(20_000, 2, 1), &layouts(1, 1)),
        (Pattern::random(2000, 1), &by_item),
    ] {
        assert!(is_refused(Coverage::of(&with(pattern.clone()), layouts).err()), "{pattern:?}");
        assert!(is_refused(plan(pattern, layouts)));
    }
    assert!(is_refused(plan(Pattern::random(100, 1), &by_item)));
    assert!(is_refused(plan(Pattern::random(100, 1), &layouts(1, 64))));
    assert!(is_refused(Coverage::new(&with(Pattern::random(1 << 26, 1)), 1, 1 << 29).err()));
    // A question about one row draws only that row's keys.
    assert_eq!(coverage(Pattern::random(3, 1), 1 << 29).keys_of_row(0, 0, 9).unwrap().len(), 3);
}
