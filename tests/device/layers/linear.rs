//! Linear maps give the host's product, on both kernels and under every kind of split.

use std::ops::Range;

use ndarray::{Array2, ArrayD, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::{Engine, Layout, Linear, LinearWeights, Tensor, Tiling};

use super::{download, host, noise_in, poisoned, run};
use crate::placed::Arena;
use crate::support::{
    assert_close, cramped_engine, full_engine, noise, portable_engine, seeded, tolerance,
};

#[derive(Clone, Copy, Debug)]
struct Variant {
    /// Of the input, the weights and the output.
    elements: [Element; 3],
    has_bias: bool,
    in_quads: bool,
}

const VARIANTS: [Variant; 3] = [
    Variant { elements: [F32, F32, F32], has_bias: true, in_quads: true },
    Variant { elements: [F32, BF16, F32], has_bias: false, in_quads: true },
    Variant { elements: [BF16, F16, F16], has_bias: true, in_quads: false },
];

#[derive(Clone, Debug)]
struct Drawn {
    variant: Variant,
    /// Batch items and tokens.
    rows: (usize, usize),
    inputs: usize,
    outputs: usize,
    /// Whether the output lies in the buffer that is read.
    shares_buffer: bool,
    seed: u64,
}

fn maps(
    tokens: usize,
    inputs: Range<usize>,
    outputs: Range<usize>,
) -> impl Strategy<Value = Drawn> {
    let rows = (1..4_usize, prop_oneof![0..4_usize, 0..tokens]);
    (prop::sample::select(&VARIANTS[..]), rows, inputs, outputs, any::<(bool, u64)>()).prop_map(
        |(variant, rows, inputs, outputs, (shares_buffer, seed))| {
            let unit = if variant.in_quads { 4 } else { 1 };
            let [inputs, outputs] = [inputs, outputs].map(|size| size.next_multiple_of(unit));
            Drawn { variant, rows, inputs, outputs, shares_buffer, seed }
        },
    )
}

fn check(engine: &Engine, drawn: &Drawn) {
    let Drawn { variant, rows: (batch, tokens), inputs, outputs, seed, .. } = *drawn;
    let [of_input, of_weights, of_output] = variant.elements;
    let input = noise_in(of_input, &[batch, tokens, inputs], seed);
    let weight = noise_in(of_weights, &[outputs, inputs], seed ^ 1);
    let bias = variant.has_bias.then(|| noise_in(of_weights, &[outputs], seed ^ 2));
    let expected = host::linear(
        input.values(),
        weight.values().into_dimensionality().unwrap(),
        bias.as_ref().map(|bias| bias.values().iter().copied().collect()).as_ref(),
    );
    let expected = expected.to_shape(vec![batch, tokens, outputs]).unwrap();

    let mut arena = Arena::new(seed, variant.in_quads);
    let [input, weight] = [input, weight].map(|array| arena.place(&array));
    let bias = bias.map(|array| arena.place(&array));
    let output = arena.reserve(of_output, expected.shape());
    let read = arena.upload(engine);
    let written = if drawn.shares_buffer { read.clone() } else { arena.upload(engine) };
    let weights = LinearWeights::new(Tensor::new(&read, weight));
    let weights = bias.iter().fold(weights, |all, &bias| all.with_bias(Tensor::new(&read, bias)));

    // One planned size keeps the shaders few, and shows that the rows may change.
    let like = |layout: Layout, width| {
        Layout::new(layout.element(), [2, 50, width]).with_offset(layout.offset())
    };
    let linear = Linear::new(engine, &weights, like(input, inputs), like(output, outputs)).unwrap();
    let found = Tensor::new(&written, output);
    run(engine, linear.recording(&Tensor::new(&read, input), &found));
    assert_close("output", &download(engine, &found), &expected, tolerance(of_output));
    arena.assert_untouched_outside(engine, &written, &[output]);
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn in_the_cpu_tiling(mut drawn in maps(90, 1..100, 33..150)) {
        // Wide blocks of single stores take a minute to compile.
        if !drawn.variant.in_quads {
            drawn.outputs = drawn.outputs % 16 + 1;
        }
        check(&full_engine().with_tiling(Tiling::Cpu), &drawn);
    }

    #[test]
    fn in_the_cpu_tiling_without_subgroups(drawn in maps(90, 1..100, 1..40)) {
        check(&portable_engine().with_tiling(Tiling::Cpu), &drawn);
    }

    #[test]
    fn in_the_gpu_tiling(drawn in maps(90, 1..400, 1..100)) {
        check(&portable_engine().with_tiling(Tiling::Gpu), &drawn);
    }

    #[test]
    fn split_by_lowered_limits_and_in_slices(drawn in maps(40, 1..100, 1..100)) {
        check(&cramped_engine().with_tiling(Tiling::Gpu).with_slice_budget(1 << 18), &drawn);
    }
}

#[test]
fn rows_longer_than_a_binding_are_split() {
    for (inputs, outputs) in [(4000, 8), (4, 4000)] {
        for variant in [VARIANTS[0], Variant { in_quads: true, ..VARIANTS[2] }] {
            let drawn =
                Drawn { variant, rows: (2, 3), inputs, outputs, shares_buffer: false, seed: 1 };
            check(&cramped_engine(), &drawn);
        }
    }
}

#[test]
fn sums_longer_than_a_drivers_loop_limit_are_whole() {
    let inputs = 300_000;
    let (input, weight) = (ArrayD::<f32>::ones(vec![20, inputs]), Array2::<f32>::ones((4, inputs)));
    let engine = portable_engine().with_tiling(Tiling::Cpu);
    let (input, output) = (engine.upload(input).unwrap(), poisoned(&engine, F32, &[20, 4]));
    let weights = LinearWeights::new(engine.upload(weight).unwrap());
    run(
        &engine,
        Linear::new(&engine, &weights, &input, &output).unwrap().recording(&input, &output),
    );
    assert_eq!(download(&engine, &output), ArrayD::from_elem(vec![20, 4], inputs as f32));
}

#[test]
fn a_transposed_weight_and_a_part_of_its_outputs_need_no_copy() {
    let (input, stored) = (noise(&[5, 70], 1), noise(&[70, 90], 2));
    let part = stored.slice(s![.., 7..60]);
    let expected = host::linear(input.view(), part.t(), None).into_dyn();
    for engine in [&full_engine(), &cramped_engine()] {
        let stored = engine.upload(&stored).unwrap();
        let transposed = stored.with_layout(stored.layout().swap_axes(0, 1).unwrap());
        let weights = LinearWeights::new(transposed).outputs(7..60).unwrap();
        let (input, output) = (engine.upload(&input).unwrap(), poisoned(engine, F32, &[5, 53]));
        run(
            engine,
            Linear::new(engine, &weights, &input, &output).unwrap().recording(&input, &output),
        );
        assert_close("output", &download(engine, &output), &expected, tolerance(F32));
    }
}
