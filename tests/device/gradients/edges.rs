//! Where other kernels' gradients have gone wrong.

use ndarray::{Array1, Array2, ArrayD, s};
use pollster::block_on;
use wgpu_attention::{
    Arrays, Attention, Element, Gradients, Input, Layout, Lengths, OutputGradients, Outputs,
    Pattern, Position, Tensor, reference,
};

use super::{assert_gradients, output_gradients};
use crate::support::{assert_close, both_tilings, full_engine, noise, self_attention, tolerance};

#[test]
fn the_same_call_gives_the_same_bits() {
    let attention =
        Attention::new().position(Position::t5_two_way(40)).pattern(Pattern::bigbird(32, 2, 4, 1));
    let arrays = self_attention(&[2, 2, 700, 16]).with(Input::T5Table, noise(&[16, 2], 4));
    let given = output_gradients(&attention, &arrays);
    for engine in both_tilings() {
        let first = assert_gradients(&engine, &attention, &arrays, &given);
        // Slices change when workgroups run, and other work leaves other scratch memory.
        let sliced = engine.with_slice_budget(1 << 20);
        assert_eq!(
            first,
            sliced
                .gradients_blocking(&attention, &arrays, &given, &arrays.differentiable())
                .unwrap()
        );
    }
}

#[test]
fn long_rows_and_keys_that_all_items_share() {
    for (queries, keys) in [(3, 9000), (9000, 3)] {
        let arrays = Arrays::new(
            noise(&[2, 2, queries, 16], 1),
            noise(&[keys, 16], 2),
            noise(&[keys, 16], 3),
        );
        let attention = Attention::new();
        for engine in both_tilings() {
            assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
        }
    }
}

#[test]
fn alibi_with_every_key_far_away() {
    let slopes = Position::alibi_with_slopes([0.707_106_77, 0.013, -0.3]);
    let arrays = self_attention(&[3, 20, 16]);
    for offset in [3_000, 100_003, -5_000_011] {
        let attention = Attention::new().position(slopes.clone()).query_offset(offset);
        let given = OutputGradients::new(noise(&[3, 20, 16], 5));
        for engine in both_tilings() {
            assert_gradients(&engine, &attention, &arrays, &given);
        }
    }
}

#[test]
fn nan_that_no_row_sees_reaches_no_gradient() {
    let [mut q, mut k, mut v, mut grad_output] = [1, 2, 3, 4].map(|seed| noise(&[2, 30, 16], seed));
    let (mut bias, mut vectors) = (Array2::<f32>::zeros((30, 30)), noise(&[13, 16], 5));
    // Row 3 is padding and row 4 sees no key. Key 7 is padding, and no row sees key 8.
    bias.slice_mut(s![4, ..]).fill(f32::NEG_INFINITY);
    bias.slice_mut(s![.., 8]).fill(f32::NEG_INFINITY);
    for rows in [&mut q, &mut grad_output] {
        rows.slice_mut(s![.., 3..5, ..]).fill(f32::NAN);
    }
    k.slice_mut(s![.., 7..9, ..]).fill(f32::NAN);
    v.slice_mut(s![.., 7, ..]).fill(f32::NAN);
    // The window has no odd distance.
    vectors.slice_mut(s![5, ..]).fill(f32::NAN);
    let arrays = Arrays::new(q, k, v)
        .with(Input::Bias, bias)
        .with(Input::ShawKeys, vectors)
        .with(Input::Sinks, noise(&[2], 6))
        .with(Input::QueryMask, Array1::from_shape_fn(30, |row| row != 3))
        .with(Input::KeyMask, Array1::from_shape_fn(30, |key| key != 7));
    let attention =
        Attention::new().position(Position::shaw(6, 6)).pattern(Pattern::dilated_window(5, 5, 2));
    let given = OutputGradients::new(grad_output).with_lse(noise(&[2, 30], 7));
    for engine in both_tilings() {
        let found = assert_gradients(&engine, &attention, &arrays, &given);
        assert!(
            found
                .get(Input::K)
                .unwrap()
                .slice(s![.., 7..9, ..])
                .iter()
                .all(|&gradient| gradient == 0.0)
        );
    }
}

#[test]
fn a_bucket_of_very_many_distances() {
    let attention = Attention::new().position(Position::t5_two_way(1 << 20)).query_offset(1500);
    let arrays =
        Arrays::new(noise(&[2, 5, 16], 1), noise(&[2, 3000, 16], 2), noise(&[2, 3000, 16], 3));
    let arrays = arrays.with(Input::T5Table, noise(&[9, 2], 4));
    for engine in both_tilings() {
        assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
    }
}

#[test]
fn each_recording_brings_its_seed_and_its_lengths() {
    let (engine, attention) = (&full_engine(), Attention::new().causal(true).dropout(0.3));
    let layout = |rows, columns| Layout::new(Element::F32, [1, 2, rows, columns]);
    let (planned, statistics) = (layout(200, 16), layout(200, 2));
    let layouts = wgpu_attention::Layouts::new(planned, planned, planned);
    let outputs = Outputs::new(planned).with_statistics(statistics);
    let forward = engine.plan(&attention, &layouts, &outputs).unwrap();
    let wanted = Gradients::new().with(Input::K, planned);
    let backward = engine
        .plan_backward(&attention, &layouts, &outputs, &OutputGradients::new(planned), &wanted)
        .unwrap();

    // All are recorded before any is submitted.
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    let steps = [(1, 200), (2, 200), (u64::MAX, 70)].map(|(seed, rows)| {
        let arrays = self_attention(&[1, 2, rows, 16]).dropout_seed(seed);
        let grad_output = noise(&[1, 2, rows, 16], 4);
        let allocate = |columns| engine.allocate(layout(rows, columns)).unwrap();
        let (inputs, gradient) = (engine.upload_all(&arrays).unwrap(), allocate(16));
        let outputs = Outputs::new(allocate(16)).with_statistics(allocate(2));
        let given = OutputGradients::<Tensor>::new(engine.upload(&grad_output).unwrap());
        let (recording, saved) = forward.saving(&inputs, &outputs).unwrap();
        recording.encode(&mut encoder).unwrap();
        let wanted = Gradients::new().with(Input::K, &gradient);
        backward.encode(&mut encoder, &saved, &given, &wanted).unwrap();
        (
            gradient,
            reference::gradients(
                &attention,
                &arrays,
                &OutputGradients::new(grad_output),
                &[Input::K],
            )
            .unwrap(),
        )
    });
    engine.queue().submit([encoder.finish()]);
    for (gradient, expected) in steps {
        let found: ArrayD<f32> = block_on(engine.download(&gradient)).unwrap();
        assert_close("k", &found, expected.get(Input::K).unwrap(), 2.0 * tolerance(Element::F32));
    }
}

#[test]
fn a_decoding_step_and_stored_weights_drop_the_same_pairs() {
    let attention = Attention::new().dropout(0.4).pattern(Pattern::window(90, 0));
    let arrays = Arrays::new(
        noise(&[2, 4, 1, 16], 1),
        noise(&[2, 2, 100, 16], 2),
        noise(&[2, 2, 100, 16], 3),
    );
    let arrays = arrays.lengths(Lengths::ring([40, (1 << 32) + 17])).dropout_seed(7);
    let expected = reference::attend_with_weights(&attention, &arrays).unwrap();
    for engine in both_tilings() {
        crate::support::assert_right(&engine, &attention, &arrays);
        let weights =
            block_on(engine.attend_with_weights(&attention, &arrays)).unwrap().weights.unwrap();
        assert_close(
            "weights",
            &weights,
            expected.weights.as_ref().unwrap(),
            tolerance(Element::F32),
        );
    }
}

/// Most tiles have one task, which writes its gradients, and those of the global tokens have several.
#[test]
fn direct_and_collected_tasks_share_a_call() {
    let (engine, arrays) = (both_tilings()[1].clone(), self_attention(&[2, 700, 16]));
    let attention =
        Attention::new().pattern(Pattern::window(40, 40) | Pattern::global([0, 1, 350]));
    assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
}

/// Rows that see no key, keys that no row sees, and steps that start anywhere in a stripe.
#[test]
fn windows_of_any_width_and_offset() {
    let [q, k, v] =
        [(6, 150), (2, 330), (2, 330)].map(|(heads, rows)| noise(&[heads, rows, 16], rows as u64));
    let arrays = Arrays::new(q, k, v * 0.5);
    for (left, right, offset) in
        [(0, 0, 7), (200, 3, 180), (70, 190, -220), (500, 0, -30), (9, 500, 300)]
    {
        let attention = Attention::new().pattern(Pattern::window(left, right)).query_offset(offset);
        for engine in both_tilings() {
            assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
        }
    }
}
