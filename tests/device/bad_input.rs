//! Calls that must be refused, with an error that names the argument.

use std::cell::Cell;

use ndarray::{Array2, ArrayD};
use pollster::block_on;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use wgpu_attention::{
    Arrays, Attention, Element, Error, Input, Kernel, Layout, Layouts, Lengths, Outputs, Pattern,
    Position, Result, Tensor, Tensors, wgpu,
};

use crate::support::{cramped_engine, full_engine, noise, seeded, self_attention};

const SHAPE: [usize; 4] = [1, 2, 8, 16];
const LAYOUT: fn() -> Layout = || Layout::new(Element::F32, SHAPE);

/// Checks the error's variant, the argument that it names, and a word of its message.
#[track_caller]
fn assert_refused<T>(outcome: Result<T>, kind: &str, argument: &str, word: &str) {
    let error = outcome.err().expect("the call should be refused");
    let start = format!("{kind}(Mismatch {{ argument: \"{argument}\"");
    assert!(
        format!("{error:?}").starts_with(&start) && error.to_string().contains(word),
        "{error:?}"
    );
}

fn zeros(shape: &[usize]) -> ArrayD<f32> {
    ArrayD::zeros(shape)
}

#[test]
fn shapes_and_tables_that_do_not_fit() {
    let with = |input, shape: &[usize]| self_attention(&SHAPE).with(input, zeros(shape));
    let under = |position| Attention::new().position(position);
    let (plain, t5, shaw) =
        (Attention::new(), under(Position::t5_two_way(128)), under(Position::shaw(2, 1)));
    let xl = under(Position::transformer_xl(2, 1));
    let xl_arrays =
        with(Input::XlContentBias, &[2, 16]).with(Input::XlPositionBias, zeros(&[2, 16]));
    let cases = [
        (&plain, with(Input::K, &[1, 2, 8, 12]), "Shape", "k", "[1, 2, 8, 16]"),
        (&plain, with(Input::K, &[1, 3, 8, 16]), "Shape", "k", "divides"),
        (&plain, with(Input::V, &[1, 2, 9, 16]), "Shape", "v", "[1, 2, 9, 16]"),
        (&plain, with(Input::V, &[1, 2, 8, 1025]), "Limit", "v", "1024"),
        (&plain, with(Input::Q, &[1, 2, 8, 0]), "Shape", "q", "head size"),
        (&plain, with(Input::Q, &[1, 1, 2, 8, 16]), "Shape", "q", "four axes"),
        (&plain, with(Input::Bias, &[8, 7]), "Shape", "bias", "8 or 1"),
        (&plain, with(Input::KeyMask, &[2, 8]), "Shape", "key_mask", "[1, 8]"),
        (&plain, with(Input::Sinks, &[3]), "Shape", "sinks", "[2]"),
        (&plain, with(Input::T5Table, &[32, 2]), "Presence", "t5_table", "scheme t5"),
        (&plain, with(Input::QGlobal, &SHAPE), "Presence", "k_global", "q_global"),
        (&plain, self_attention(&SHAPE).lengths(Lengths::cached([9])), "Value", "key_lengths", "8"),
        (
            &plain,
            self_attention(&SHAPE).with(Input::KeyMask, noise(&[8], 1)),
            "Value",
            "key_mask",
            "bias",
        ),
        (
            &plain,
            self_attention(&SHAPE).with(Input::Bias, Array2::from_elem((8, 8), true)),
            "Element",
            "bias",
            "u8",
        ),
        (&plain, self_attention(&SHAPE).lengths(Lengths::ring([20])), "Value", "pattern", "12..20"),
        (
            &plain,
            self_attention(&SHAPE).segment_ids(Array2::zeros((1, 7))),
            "Shape",
            "segment_ids",
            "[1, 8]",
        ),
        (&t5, self_attention(&SHAPE), "Presence", "t5_table", "none"),
        (&t5, with(Input::T5Table, &[2, 32]), "Shape", "t5_table", "transposed"),
        (&t5, with(Input::T5Table, &[512, 2]), "Value", "max_distance", "128"),
        (&shaw, with(Input::ShawKeys, &[5, 16]), "Shape", "shaw_keys", "[2 or 1, 4, 16]"),
        (&xl, xl_arrays.with(Input::XlKeys, zeros(&[2, 4, 8])), "Shape", "xl_keys", "[2, 4, 16]"),
    ];
    for (attention, arrays, kind, argument, word) in cases {
        assert_refused(full_engine().attend_blocking(attention, &arrays), kind, argument, word);
    }
}

#[test]
fn settings_out_of_range() {
    let cases = [
        (Attention::new().scale(f32::NAN), "Value", "scale"),
        (Attention::new().softcap(0.0), "Value", "softcap"),
        (Attention::new().query_offset(i64::MIN), "Limit", "the size of query_offset"),
        (Attention::new().position(Position::alibi_with_slopes([1.0])), "Shape", "alibi_slopes"),
        (Attention::new().pattern(Pattern::global([8])), "Value", "global token"),
    ];
    for (attention, kind, argument) in cases {
        assert_refused(
            full_engine().attend_blocking(&attention, &self_attention(&SHAPE)),
            kind,
            argument,
            "expected",
        );
    }
}

#[test]
fn unusable_views_record_nothing() {
    let engine = &full_engine();
    let inputs = engine.upload_all(&self_attention(&SHAPE)).unwrap();
    let output = engine.upload(zeros(&SHAPE) + 7.0).unwrap();
    let plan = engine.plan(&Attention::new(), &inputs, &Outputs::new(output.clone())).unwrap();
    let q = inputs.get(Input::Q).unwrap();
    let roomy = engine.allocate(Layout::new(Element::F32, [1000])).unwrap();
    let uniform = engine.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: 4096,
        usage: wgpu::BufferUsages::UNIFORM,
        mapped_at_creation: false,
    });
    let with_k = |k: Tensor| (inputs.clone().with(Input::K, k), output.clone());
    let with_output = |output| (inputs.clone(), output);
    let narrower = q.with_layout(LAYOUT().narrow(3, 0..8).unwrap());
    let cases = [
        (with_k(q.with_layout(LAYOUT().with_offset(4))), "Buffer", "k", "1040 bytes"),
        (with_k(q.with_layout(LAYOUT().with_offset(usize::MAX))), "Buffer", "k", "at least"),
        (with_k(Tensor::new(&uniform, LAYOUT())), "Buffer", "k", "STORAGE"),
        (with_k(roomy.with_layout(LAYOUT().with_offset(1))), "Shape", "k", "as planned"),
        (with_k(roomy.with_layout(Layout::new(Element::F16, SHAPE))), "Element", "k", "f16"),
        ((Tensors::new(&narrower, &narrower, q), output.clone()), "Shape", "q", "as planned"),
        (
            (
                inputs
                    .clone()
                    .with(Input::Sinks, roomy.with_layout(Layout::new(Element::F32, [2]))),
                output.clone(),
            ),
            "Presence",
            "sinks",
            "as planned",
        ),
        (with_output(q.clone()), "Buffer", "output", "overlap with q"),
        (
            with_output(roomy.with_layout(Layout::strided(Element::F32, SHAPE, [0, 128, 8, 1]))),
            "Shape",
            "output",
            "strides",
        ),
        (with_output(narrower.clone()), "Shape", "output", "[1, 2, 8, 16]"),
        (
            with_output(roomy.with_layout(Layout::new(Element::U32, SHAPE))),
            "Element",
            "output",
            "u32",
        ),
    ];
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    for ((inputs, output), kind, argument, word) in cases {
        assert_refused(
            plan.encode(&mut encoder, &inputs, &Outputs::new(output)),
            kind,
            argument,
            word,
        );
    }
    engine.queue().submit([encoder.finish()]);
    assert_eq!(block_on(engine.download(&output)).unwrap(), zeros(&SHAPE) + 7.0);
    assert_refused(
        block_on(engine.download(&Tensor::new(&uniform, LAYOUT()))),
        "Buffer",
        "tensor",
        "COPY_SRC",
    );
}

#[test]
fn sizes_past_a_limit_are_refused_before_anything_is_allocated() {
    let plan = |engine: &wgpu_attention::Engine, shape: [usize; 4]| {
        let layout = Layout::new(Element::F32, shape);
        engine.plan(&Attention::new(), &Layouts::new(layout, layout, layout), &Outputs::new(layout))
    };
    let staged = full_engine().with_kernel(Kernel::Staged);
    assert_refused(
        plan(&staged, [1, 1, 200_000, 4]),
        "Limit",
        "stored scores or weights",
        "268435456",
    );
    assert_refused(plan(&full_engine(), [1, 1, usize::MAX, 4]), "Limit", "queries", "536870912");
    assert_refused(
        plan(&full_engine(), [1 << 29, 1 << 29, 1 << 29, 4]),
        "Limit",
        "output",
        "max_buffer_size",
    );
    assert!(matches!(
        full_engine().allocate(Layout::new(Element::F32, [usize::MAX; 4])),
        Err(Error::Limit(_))
    ));

    let long = zeros(&[200_000, 1]);
    let outcome = block_on(
        full_engine().attend_with_weights(&Attention::new(), &Arrays::new(&long, &long, &long)),
    );
    assert_refused(outcome, "Limit", "stored scores or weights", "200000");
    let fused = full_engine().with_kernel(Kernel::Fused);
    let outcome = block_on(fused.attend_with_weights(&Attention::new(), &self_attention(&SHAPE)));
    assert_refused(outcome, "Presence", "weights", "staged");
}

fn any_size() -> impl Strategy<Value = usize> {
    prop_oneof![12 => 0..40_usize, 2 => 0..400_usize, 1 => (0..64_u32).prop_map(|shift| usize::MAX >> shift)]
}

/// The elements that a view of `[2, 3, 4]` covers, or `None` if it leaves a buffer of `size`.
fn elements(offset: usize, strides: [usize; 3], size: usize) -> Option<Vec<usize>> {
    let at = |(a, b, c): (usize, usize, usize)| {
        let steps = [a, b, c]
            .into_iter()
            .zip(strides)
            .map(|(index, stride)| index as u128 * stride as u128);
        usize::try_from(steps.sum::<u128>() + offset as u128).ok().filter(|&at| at < size)
    };
    ndarray::indices([2, 3, 4]).into_iter().map(at).collect()
}

/// An offset and strides.
fn any_view() -> impl Strategy<Value = (usize, [usize; 3])> {
    (any_size(), prop::array::uniform3(any_size()))
}

#[test]
fn accepted_views_lie_in_their_buffer_and_apart() {
    let accepted = Cell::new(0);
    let views = prop::array::uniform2(any_view());
    let outcome = TestRunner::new(seeded(3000)).run(&views, |views| {
        const SIZE: usize = 500;
        let arena = cramped_engine().allocate(Layout::new(Element::F32, [SIZE])).unwrap();
        let [input, output] = views.map(|(offset, strides)| {
            arena.with_layout(Layout::strided(Element::F32, [2, 3, 4], strides).with_offset(offset))
        });
        let (inputs, outputs) = (Tensors::new(&input, &input, &input), Outputs::new(output));
        let recording = cramped_engine()
            .plan(&Attention::new(), &inputs, &outputs)
            .and_then(|plan| plan.recording(&inputs, &outputs));

        let [read, written] = views.map(|(offset, strides)| elements(offset, strides, SIZE));
        match (recording, read.zip(written)) {
            (Ok(recording), Some((read, written))) => {
                let distinct: std::collections::HashSet<_> = written.iter().collect();
                prop_assert!(
                    distinct.len() == written.len() && !read.iter().any(|at| distinct.contains(at))
                );
                prop_assert_eq!(block_on(cramped_engine().submit(&recording)), Ok(()));
                accepted.set(accepted.get() + 1);
            }
            (Ok(_), None) => prop_assert!(false, "a view past the buffer's end was accepted"),
            (Err(error), _) => prop_assert!(
                matches!(error, Error::Buffer(_) | Error::Shape(_) | Error::Limit(_)),
                "{error}"
            ),
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(accepted.get() > 0, "every view was refused");
}

/// The checks may refuse views that interleave oddly, but not these usual ones.
#[test]
fn views_side_by_side_transposed_and_broadcast_are_accepted() {
    let engine = cramped_engine();
    let arena = engine.allocate(Layout::new(Element::F32, [500])).unwrap();
    let view = |(offset, strides)| {
        arena.with_layout(Layout::strided(Element::F32, [2, 3, 4], strides).with_offset(offset))
    };
    for views in [
        [(0, [12, 4, 1]), (24, [12, 4, 1])],
        [(0, [24, 8, 1]), (4, [24, 8, 1])],
        [(476, [4, 8, 1]), (1, [1, 2, 6])],
        [(3, [0, 0, 1]), (7, [12, 4, 1])],
    ] {
        let [input, output] = views.map(view);
        let (inputs, outputs) = (Tensors::new(&input, &input, &input), Outputs::new(output));
        engine
            .plan(&Attention::new(), &inputs, &outputs)
            .unwrap()
            .recording(&inputs, &outputs)
            .map(drop)
            .unwrap();
    }
}
