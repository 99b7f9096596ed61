//! The reference's dropout: the draw, which no release may change, and its statistics.

use wgpu_attention::ndarray::{Array2, Array4, ArrayViewD, Axis, Slice, array, s};
use wgpu_attention::{
    Arrays, Attention, Error, Input, Lengths, OutputGradients, Pattern, Position, reference,
};

/// Equal scores everywhere.
fn flat([items, heads, queries, keys]: [usize; 4]) -> Arrays<'static> {
    let zeros = |length| Array4::<f32>::zeros([items, heads, length, 1]);
    Arrays::new(zeros(queries), zeros(keys), zeros(keys))
}

fn kept(attention: &Attention, arrays: &Arrays) -> Array4<bool> {
    let weights = reference::attend_with_weights(attention, arrays).unwrap().weights.unwrap();
    weights.mapv(|weight| weight > 0.0)
}

/// Bit `j` tells whether slot `j` is kept.
fn kept_bits(attention: &Attention, arrays: &Arrays, item: usize, head: usize) -> u64 {
    let kept = kept(attention, arrays);
    kept.slice(s![item, head, 0, ..;-1]).iter().fold(0, |bits, &bit| bits << 1 | u64::from(bit))
}

/// The expected bits come from the Python in `docs/case-files.md`.
#[test]
fn the_draw_is_pinned() {
    for (rate, seed, item, head, position, bits) in [
        (0.5, 0, 0, 0, 0, 0x03af_b43d_4b60_ea89),
        (0.1, 7, 1, 2, 3, 0xfefb_7fa7_dfbe_dfff),
        (0.5, 7, 2, 1, 3, 0x8593_5947_82ba_469a),
        (0.9, u64::MAX, 0, 1, -5, 0x0004_0000_0840_2422),
        (0.25, 0x0123_4567_89ab_cdef, 2, 0, 1 << 29, 0xbfdf_e59f_fffd_ffff),
    ] {
        let attention = Attention::new().dropout(rate).query_offset(position);
        let arrays = flat([3, 3, 1, 64]).dropout_seed(seed);
        assert_eq!(kept_bits(&attention, &arrays, item, head), bits, "rate {rate}, seed {seed}");
    }
}

#[test]
fn the_draw_goes_by_position_in_a_ring() {
    let attention = Attention::new().dropout(0.5).pattern(Pattern::window(63, 0));
    let arrays = flat([2, 2, 1, 64]).lengths(Lengths::ring([(1 << 40) + 64; 2])).dropout_seed(7);
    assert_eq!(kept_bits(&attention, &arrays, 1, 1), 0x80d8_80ca_f69d_4af8);
}

#[test]
fn a_draw_at_the_threshold_is_kept() {
    // Key 249 draws 7,227,679.
    let arrays = flat([1, 1, 1, 250]).dropout_seed(7);
    let is_kept = |threshold: f32| {
        let attention = Attention::new().dropout(threshold / 2_f32.powi(32)).query_offset(0);
        kept(&attention, &arrays)[[0, 0, 0, 249]]
    };
    assert_eq!([7_227_679.0, 7_227_679.5, 7_227_680.0].map(is_kept), [true, true, false]);
}

/// Within five standard deviations of what independent events would give.
#[track_caller]
fn assert_share(events: impl ExactSizeIterator<Item = bool>, probability: f64, what: &str) {
    let count = events.len() as f64;
    let share = events.filter(|&event| event).count() as f64 / count;
    let deviation = (probability * (1.0 - probability) / count).sqrt();
    assert!((share - probability).abs() < 5.0 * deviation, "{what}: {share}, not {probability}");
}

#[test]
fn the_rate_holds() {
    let arrays = flat([2, 2, 256, 256]).dropout_seed(1);
    for rate in [0.001, 0.1, 0.5, 0.99] {
        let kept = kept(&Attention::new().dropout(rate), &arrays);
        assert_share(kept.iter().map(|&is_kept| !is_kept), rate.into(), "dropped");
    }
}

#[test]
fn items_heads_rows_keys_and_seeds_are_independent() {
    let draw = |seed| {
        kept(&Attention::new().dropout(0.5), &flat([4, 4, 96, 96]).dropout_seed(seed)).into_dyn()
    };
    let assert_independent = |left: ArrayViewD<bool>, right: ArrayViewD<bool>, what: &str| {
        assert_share(left.iter().zip(&right).map(|(left, right)| left == right), 0.5, what);
    };
    let all = draw(0);
    for (axis, name) in ["items", "heads", "rows", "keys"].into_iter().enumerate() {
        for gap in [1, 2] {
            let [earlier, later] = [Slice::from(..-gap), Slice::from(gap..)]
                .map(|part| all.slice_axis(Axis(axis), part));
            assert_independent(earlier, later, name);
        }
    }
    // A draw that added its coordinates together would fail these.
    let swapped = |axes: [usize; 4]| all.view().permuted_axes(&axes[..]);
    let (apart, diagonal) = (s![..2, 2.., .., ..], s![.., .., ..48, 48..]);
    for (axes, part) in [([1, 0, 2, 3], apart), ([0, 1, 3, 2], diagonal)] {
        let [left, right] = [all.view(), swapped(axes)].map(|all| all.slice_move(part).into_dyn());
        assert_independent(left, right, "swapped axes");
    }
    for seed in [1, 2, 1 << 32, 1 << 63] {
        assert_independent(all.view(), draw(seed).view(), "seeds");
    }
}

#[test]
fn kept_weights_grow_and_weigh_all_values_and_lse_stays() {
    let v = Array2::from_shape_fn([40, 1], |(key, _)| key as f32);
    let arrays = Arrays::new(array![[0.1_f32]], &v, &v)
        .with(Input::Sinks, array![2.0_f32])
        .with(Input::ShawKeys, array![[0.0_f32]])
        .with(Input::ShawValues, array![[100.0_f32]])
        .dropout_seed(3);
    let attention = Attention::new().position(Position::shaw(0, 0));
    let [plain, dropped] = [0.0, 0.75]
        .map(|rate| reference::attend_with_weights(&attention.clone().dropout(rate), &arrays));
    let (plain, dropped) = (plain.unwrap(), dropped.unwrap());
    assert_eq!(dropped.lse, plain.lse);

    let weights = dropped.weights.unwrap();
    let factors = &weights / &plain.weights.unwrap();
    assert!(factors.iter().all(|factor| [0.0, 4.0].contains(factor)) && factors.sum() > 0.0);
    let terms = weights.iter().enumerate().map(|(key, weight)| weight * (key as f64 + 100.0));
    assert!((dropped.output.sum() - terms.sum::<f64>()).abs() < 1e-10);
}

#[test]
fn a_missing_seed_and_a_bad_rate_are_refused() {
    for queries in [0, 2] {
        let (attention, arrays) = (Attention::new().dropout(0.1), flat([1, 1, queries, 2]));
        let given = OutputGradients::new(Array2::<f32>::zeros([queries, 1]));
        for error in [
            reference::attend(&attention, &arrays).unwrap_err(),
            reference::gradients(&attention, &arrays, &given, &[]).unwrap_err(),
        ] {
            assert!(matches!(error, Error::Presence(cause) if cause.argument == "dropout_seed"));
        }
    }
    for rate in [-0.1, 1.0, f32::NAN] {
        let arrays = flat([1; 4]).dropout_seed(0);
        let error = reference::attend(&Attention::new().dropout(rate), &arrays).unwrap_err();
        assert!(matches!(error, Error::Value(cause) if cause.argument.contains("dropout")));
    }
}
