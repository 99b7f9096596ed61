//! Sequences end to end are each a call of their own, in both passes.

use std::ops::Range;

use ndarray::{Array2, ArrayD, Axis, Slice, s};
use proptest::prelude::*;
use wgpu_attention::{
    Arrays, Attention, Element, HostTensor, Input, Kernel, Lengths, OutputGradients, Pattern,
    Position, reference,
};

use crate::drawn::{Part, Scheme, calls, packed, with_stray};
use crate::support::{
    assert_matches, assert_refused, assert_right, both_tilings, cramped_engine, full_engine, noise,
    seeded, self_attention,
};
use crate::{gradients, properties};

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn forward(drawn in packed(calls())) {
        properties::check(&drawn.engine(), &drawn, false);
    }

    #[test]
    fn backward(drawn in packed(calls())) {
        gradients::properties::check(&drawn.engine(), &drawn, true);
    }

    /// The tests above hold the device to this reference.
    #[test]
    fn the_reference_takes_each_sequence_alone(mut drawn in packed(calls())) {
        // These go by the item, or name keys that a short sequence lacks. They have a test below.
        prop_assume!(drawn.variant.scheme != Scheme::Custom);
        drawn.parts.retain(|part| !matches!(part, Part::Global(_) | Part::GlobalMask | Part::BigBirdBlocks(_)));
        drawn.options[2] = false;
        let ((attention, arrays), starts) = (drawn.build(), drawn.starts().unwrap());
        assert_each_alone(&attention.dropout(0.0), &arrays, &starts, |own, _| own);
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn with_nan_or_infinity_somewhere(drawn in with_stray(packed(calls()), &["q", "k", "v", "grad_output"])) {
        gradients::properties::check(&drawn.engine(), &drawn, true);
    }

    #[test]
    fn split_by_lowered_limits_and_in_slices(mut drawn in packed(calls()), is_staged: bool) {
        drawn.lengths.0 = drawn.lengths.0.min(24);
        let engine = cramped_engine().with_slice_budget(1 << 21).with_tiling(drawn.tiling());
        let engine = if is_staged { engine.with_kernel(Kernel::Staged) } else { engine };
        gradients::properties::check(&engine, &drawn, true);
    }
}

/// The axis of an input that has a row for each query or key, with which of the two it is.
fn packed_axis(input: Input) -> Option<(Axis, usize)> {
    match input {
        Input::Q | Input::QGlobal => Some((Axis(2), 0)),
        Input::K | Input::V | Input::KGlobal | Input::VGlobal => Some((Axis(2), 1)),
        Input::KeyMask => Some((Axis(1), 1)),
        _ => None,
    }
}

/// `narrow` gives a sequence its part of what lies on the host, from the range of its keys.
fn assert_each_alone(
    attention: &Attention,
    arrays: &Arrays<'_>,
    starts: &[Vec<usize>; 2],
    narrow: impl for<'a> Fn(Arrays<'a>, Range<usize>) -> Arrays<'a>,
) {
    let (output, wanted) =
        (reference::attend(attention, arrays).unwrap().output, arrays.differentiable());
    let given = noise(output.shape(), 9);
    let mut rest: Vec<_> = {
        let all = reference::gradients(attention, arrays, &OutputGradients::new(&given), &wanted)
            .unwrap();
        wanted.iter().map(|&input| all.get(input).unwrap().clone()).collect()
    };
    for item in 0..starts[0].len() - 1 {
        let ranges = starts.each_ref().map(|starts| starts[item]..starts[item + 1]);
        if ranges[0].is_empty() {
            continue;
        }
        let own = arrays.map(|input, array| match packed_axis(input) {
            Some((axis, side)) => {
                let part =
                    array.values().slice_axis(axis, Slice::from(ranges[side].clone())).to_owned();
                HostTensor::from(part)
            }
            None => array.clone(),
        });
        let own = narrow(own.lengths(Lengths::default()), ranges[1].clone());
        let rows = s![.., .., ranges[0].clone(), ..];
        let differences = reference::attend(attention, &own).unwrap().output - output.slice(rows);
        assert!(differences.iter().all(|own| own.abs() < 1e-12), "the output of item {item}");
        let given = OutputGradients::new(given.slice(rows).to_owned());
        let alone = reference::gradients(attention, &own, &given, &wanted).unwrap();
        for (&input, rest) in wanted.iter().zip(&mut rest) {
            let mut part = rest.view_mut();
            if let Some((axis, side)) = packed_axis(input) {
                part.slice_axis_inplace(axis, Slice::from(ranges[side].clone()));
            }
            part -= alone.get(input).unwrap();
        }
    }
    for (input, rest) in wanted.iter().zip(&rest) {
        assert!(rest.iter().all(|own| own.abs() < 1e-9), "the gradient of {}", input.name());
    }
}

fn assert_right_in_both_passes(attention: &Attention, arrays: &Arrays<'_>) {
    let expected = reference::attend(attention, arrays).unwrap();
    let (given, wanted) =
        (OutputGradients::new(noise(expected.output.shape(), 9)), arrays.differentiable());
    let gradients = reference::gradients(attention, arrays, &given, &wanted).unwrap();
    for engine in both_tilings() {
        assert_matches(&engine.attend_blocking(attention, arrays).unwrap(), &expected);
        gradients::assert_gradients_are(
            &engine,
            attention,
            arrays,
            &given,
            &gradients,
            Element::F32,
        );
    }
}

#[test]
fn global_tokens_segments_and_random_blocks_count_from_each_first_key() {
    let starts = [vec![0, 50, 50, 70, 130], vec![0, 50, 50, 70, 130]];
    let flags = Array2::from_shape_fn((1, 130), |(_, key)| key % 23 == 5);
    let ids = Array2::from_shape_fn((1, 130), |(_, key)| key as i64 / 41);
    let arrays = self_attention(&[1, 2, 130, 8])
        .lengths(Lengths::sequences(starts[0].clone(), starts[1].clone()))
        .global_mask(flags.clone())
        .segment_ids(ids.clone());
    let pattern =
        Pattern::global([3, 19]) | Pattern::global_mask() | Pattern::bigbird_blocks(4, 3, 1, 2, 7);
    let attention = Attention::new().pattern(pattern);
    assert_each_alone(&attention, &arrays, &starts, |own, keys| {
        own.global_mask(flags.slice(s![.., keys.clone()]).to_owned())
            .segment_ids(ids.slice(s![.., keys]).to_owned())
    });
    assert_right_in_both_passes(&attention, &arrays);
}

#[test]
fn each_sequence_is_a_grid_of_its_own() {
    let starts = [vec![0, 35, 70, 70, 105], vec![0, 35, 70, 70, 105]];
    let arrays = self_attention(&[1, 2, 105, 8])
        .with(Input::GridTable, noise(&[2, 9, 13], 4))
        .lengths(Lengths::sequences(starts[0].clone(), starts[1].clone()));
    let attention = Attention::new()
        .position(Position::grid(&[5, 7]))
        .pattern(Pattern::neighbourhood(Some(&[5, 7]), &[3, 3]));
    assert_each_alone(&attention, &arrays, &starts, |own, _| own);
    assert_right_in_both_passes(&attention, &arrays);
}

#[test]
fn equal_sequences_each_read_their_own_keys_on_the_staged_kernel() {
    let arrays = self_attention(&[1, 2, 30, 8])
        .lengths(Lengths::sequences([0, 10, 20, 30], [0, 10, 20, 30]));
    assert_right(&full_engine().with_kernel(Kernel::Staged), &Attention::new(), &arrays);
}

#[test]
fn bad_starts_are_named() {
    let attend = |lengths| {
        let arrays = self_attention(&[1, 2, 10, 4]).lengths(lengths);
        let on_host = reference::attend(&Attention::new(), &arrays).unwrap_err().to_string();
        assert_refused(full_engine().attend_blocking(&Attention::new(), &arrays), &on_host);
        on_host
    };
    let cases: [(&[usize], &[usize], &str, &str); 7] = [
        (&[0, 7, 4, 10], &[0, 4, 7, 10], "query_starts", "4 after 7"),
        (&[0, 4, 7, 10], &[0, 7, 4, 10], "key_starts", "4 after 7"),
        (&[0, 4, 9], &[0, 4, 10], "query_starts", "9 last"),
        (&[0, 4, 10], &[0, 4, usize::MAX], "key_starts", "last"),
        (&[0, 4, 10], &[2, 4, 10], "key_starts", "2 first"),
        (&[0, 4, 10], &[0, 10], "key_starts", "as many as query_starts"),
        (&[], &[], "query_starts", "none"),
    ];
    for (queries, keys, name, cause) in cases {
        let message = attend(Lengths::sequences(queries.to_vec(), keys.to_vec()));
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    // Every item would see all the keys.
    assert!(attend(Lengths::packed([0, 4, 10], [4, 6])).contains("key_starts"));
}

#[test]
fn what_goes_by_row_or_by_batch_item_is_refused() {
    let (engine, lengths) = (full_engine(), Lengths::sequences([0, 4, 10], [0, 4, 10]));
    let attend = |arrays: Arrays<'_>| {
        engine.attend_blocking(&Attention::new(), &arrays.lengths(lengths.clone()))
    };
    let arrays = || self_attention(&[1, 2, 10, 4]);
    assert_refused(attend(arrays().with(Input::Bias, ArrayD::<f32>::zeros(&[10, 10][..]))), "bias");
    assert_refused(attend(arrays().key_range(0..10, 20)), "key_starts");
    assert_refused(attend(arrays().segment_ids(Array2::zeros((2, 10)))), "segment_ids");
    let keys = noise(&[2, 2, 10, 4], 1);
    assert_refused(attend(arrays().with(Input::K, keys.clone()).with(Input::V, keys)), "k");
}
