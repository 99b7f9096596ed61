//! The reference, where no vector speaks for it: answers that can be worked out by hand.

use wgpu_attention::ndarray::{Array1, Array2, Array3, Array4, Axis, arr0, array};
use wgpu_attention::{Arrays, Attention, Error, Input, Lengths, Pattern, Position, reference};

/// Equal scores everywhere, and each slot's index as its value.
fn flat(queries: usize, keys: usize) -> Arrays<'static> {
    let v = Array2::from_shape_fn([keys, 1], |(slot, _)| slot as f32);
    Arrays::new(Array2::<f32>::zeros([queries, 1]), Array2::<f32>::zeros([keys, 1]), v)
}

/// The slots that have weight, for each row.
fn visible(attention: &Attention, arrays: &Arrays) -> Vec<Vec<usize>> {
    let weights = reference::attend_with_weights(attention, arrays).unwrap().weights.unwrap();
    let rows = weights.rows().into_iter();
    rows.map(|row| (0..row.len()).filter(|&slot| row[slot] > 0.0).collect()).collect()
}

fn with(pattern: Pattern) -> Attention {
    Attention::new().pattern(pattern)
}

#[test]
fn patterns_have_their_known_numbers_of_pairs() {
    let (window, global) = (|n| Pattern::window(n, n), || Pattern::global([0, 1]));
    let dilated = |n| Pattern::dilated_window(n, n, n);
    for (tokens, pattern, pairs) in [
        (32, window(2), 154),
        (32, Pattern::global([0]), 63),
        (32, window(0) | Pattern::random(3, 1), 128),
        (32, window(2) | global(), 268),
        (32, window(2) | global() | Pattern::random(3, 2), 358),
        (32, Pattern::bigbird(5, 2, 3, 3), 358),
        (64, window(3), 436),
        (64, window(3) | global() | Pattern::random(5, 4), 984),
        (32, dilated(2), 148),
        (64, dilated(3), 412),
        (64, dilated(3) | window(3) | global(), 892),
        (32, Pattern::bigbird_blocks(4, 5, 0, 0, 0), 34 * 16),
        (32, Pattern::bigbird_blocks(4, 3, 1, 2, 5), (34 + 7 * 2) * 16),
        (8, Pattern::from_fn(|i, j| j == 2 * i), 4),
        (8, Pattern::dilated_window(usize::MAX, usize::MAX, usize::MAX), 8),
        (8, Pattern::random_blocks(usize::MAX, usize::MAX, 0), 64),
    ] {
        let found = visible(&with(pattern.clone()), &flat(tokens, tokens)).concat().len();
        assert_eq!(found, pairs, "{pattern:?}");
    }
}

#[test]
fn random_blocks_avoid_every_block_that_a_window_or_a_token_touches() {
    let pattern = Pattern::dilated_window(1, 0, 9) | Pattern::global([17]);
    let attention = with(pattern | Pattern::random_blocks(99, 4, 0)).query_offset(12);
    // Positions 12 to 15 reach keys 3 to 6, so blocks 0, 1, 3 and 4 are out. Block 5 is short.
    assert_eq!(visible(&attention, &flat(1, 22)), [[3, 8, 9, 10, 11, 12, 17, 20, 21]]);
    assert_eq!(visible(&attention.causal(true), &flat(1, 22)), [[3, 8, 9, 10, 11, 12]]);
}

#[test]
fn the_largest_block_count_holds() {
    let blocks = |counts: Array3<u32>| Pattern::blocks(1, counts);
    let pattern = blocks(array![[[3, 0, 0]]]) | blocks(array![[[2, 2, 0]]]) | Pattern::full();
    let attended = reference::attend(&with(pattern), &flat(1, 3)).unwrap();
    assert!((attended.lse[[0, 0, 0]] - 6_f64.ln()).abs() < 1e-12);
    assert!((attended.output[[0, 0, 0, 0]] - 4.0 / 6.0).abs() < 1e-12);
}

#[test]
fn a_row_without_keys_is_zero_and_keeps_its_sink() {
    let attended = reference::attend(&Attention::new(), &flat(2, 0)).unwrap();
    assert_eq!(attended.output, Array4::<f64>::zeros([1, 1, 2, 1]));
    assert!(attended.lse.iter().all(|&lse| lse <= -1e30 && (lse as f32).is_finite()));

    let arrays = flat(2, 0).with(Input::Sinks, array![1.5_f32]);
    assert_eq!(reference::attend(&Attention::new(), &arrays).unwrap().lse, array![[[1.5, 1.5]]]);
    let no_rows = reference::attend(&Attention::new(), &flat(0, 3)).unwrap();
    assert_eq!(no_rows.output.shape(), [1, 1, 0, 1]);
}

#[test]
fn chosen_rows_equal_those_of_the_whole_call() {
    let attention = with(Pattern::bigbird(4, 1, 2, 7)).position(Position::alibi()).causal(true);
    let arrays = flat(20, 30).with(Input::Bias, Array1::linspace(0.0_f32, 1.0, 30));
    let whole = reference::attend(&attention, &arrays).unwrap();
    let rows = reference::attend_rows(&attention, &arrays, &[19, 0, 7, 7]).unwrap();
    assert_eq!(rows.output, whole.output.select(Axis(2), &[19, 0, 7, 7]));
    assert_eq!(rows.lse, whole.lse.select(Axis(2), &[19, 0, 7, 7]));
    assert!(matches!(reference::attend_rows(&attention, &arrays, &[20]), Err(Error::Value(_))));
}

#[test]
fn a_ring_goes_by_slot_however_long_its_stream() {
    for length in [9, (1 << 50) + 1] {
        let arrays = flat(2, 4).lengths(Lengths::ring([length]));
        assert_eq!(visible(&with(Pattern::window(1, 0)), &arrays), [[2, 3], [0, 3]]);
        for lost in [Pattern::window(3, 0), Pattern::global([0]), Pattern::full()] {
            let error = reference::attend(&with(lost), &arrays).unwrap_err();
            assert!(error.to_string().contains("overwritten"), "{error}");
        }
        let masked = with(Pattern::mask(Array4::from_elem([1; 4], false)));
        assert!(matches!(reference::attend(&masked, &arrays), Err(Error::Value(_))));
    }
}

#[test]
fn results_too_large_for_memory_are_refused() {
    let zero = arr0(0.0_f32);
    let q = zero.broadcast([1 << 29, 1 << 20, 1, 1]).unwrap();
    let k = zero.broadcast([1 << 29, 1, 1, 1]).unwrap();
    let result = reference::attend(&Attention::new(), &Arrays::new(q, k, k));
    assert!(matches!(result, Err(Error::Limit(_))));
    let result = reference::attend_with_weights(&Attention::new(), &flat(20_000, 20_000));
    assert!(matches!(result, Err(Error::Limit(_))));
}
