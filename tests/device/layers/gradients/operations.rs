//! Linear maps, norms and rotations by themselves give the host's results and gradients.

use ndarray::{Array2, Array3, ArrayD, Axis, Ix4, s};
use proptest::prelude::*;
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::OperationTensor::{self, Bias, Input, Weight};
use wgpu_attention::{
    Engine, HostTensor, Layout, Linear, LinearWeights, OperationBackward, OperationGradients,
    RmsNorm, Rotary, Rotation, Tensor,
};

use crate::layers::host::HostRotary;
use crate::layers::{download, noise_in, poisoned, run};
use crate::placed::Arena;
use crate::support::{
    assert_close, assert_refused, both_tilings, cramped_engine, full_engine, seeded, tolerance,
};

/// Noise at any strides, with its rows in f64.
fn placed(
    engine: &Engine,
    (element, in_quads): (Element, bool),
    shape: &[usize],
    seed: u64,
) -> (Tensor, Array2<f64>) {
    let (array, mut arena) = (noise_in(element, shape, seed), Arena::new(seed, in_quads));
    let layout = arena.place(&array);
    (Tensor::new(&arena.upload(engine), layout), rows(&array))
}

fn rows(array: &HostTensor<'_>) -> Array2<f64> {
    let (values, columns) = (array.values(), *array.values().shape().last().unwrap());
    values.to_shape((values.len() / columns, columns)).unwrap().mapv(f64::from)
}

#[track_caller]
fn assert_rows(what: &str, engine: &Engine, tensor: &Tensor, expected: &Array2<f64>) {
    let expected = expected.to_shape(tensor.layout().shape()).unwrap();
    assert_close(what, &download(engine, tensor), &expected, tolerance(tensor.layout().element()));
}

/// Each gradient replaces noise or is added to it, by a bit of `seed`.
fn check_backward(
    engine: &Engine,
    (form, seed): ((Element, bool), u64),
    [input, given]: [&Tensor; 2],
    expected: Vec<(OperationTensor, &[usize], Array2<f64>)>,
    plan: impl Fn(&OperationGradients<Tensor>) -> OperationBackward,
) {
    let (mut wanted, mut results) = (OperationGradients::new(given), Vec::new());
    for (of, shape, expected) in expected {
        let ((tensor, before), adds) =
            (placed(engine, form, shape, !seed), seed >> of as u32 & 1 == 1);
        wanted = if adds { wanted.adding_to(of, &tensor) } else { wanted.with(of, &tensor) };
        results.push((of, tensor, if adds { expected + before } else { expected }));
    }
    run(engine, plan(&wanted).recording(input, &wanted));
    for (of, tensor, expected) in results {
        assert_rows(&format!("the gradient of {of:?}"), engine, &tensor, &expected);
    }
}

fn forms() -> impl Strategy<Value = (Element, bool)> {
    prop::sample::select(vec![(F32, true), (F16, false), (BF16, true)])
}

fn engine_of(choice: usize) -> Engine {
    both_tilings().get(choice).cloned().unwrap_or_else(cramped_engine)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_scaled_linear_map_adds_and_has_gradients(
        form in forms(),
        (outer, items, length) in (1..3_usize, 1..4_usize, 0..30_usize),
        (inputs, outputs) in (1..70_usize, 1..70_usize),
        scale in prop::sample::select(vec![1.0, -0.25]),
        choice in 0..3_usize,
        seed: u64,
    ) {
        let engine = &engine_of(choice);
        let [inputs, outputs] = [inputs, outputs].map(|own| own.next_multiple_of(if form.1 { 4 } else { 1 }));
        let [read, written] = [inputs, outputs].map(|columns| [outer, items, length, columns]);
        let [(input, x), (weight, w), (bias, b), (output, before), (given, g)] =
            [(&read[..], 1), (&[outputs, inputs], 2), (&[outputs], 3), (&written, 4), (&written, 5)]
                .map(|(shape, own)| placed(engine, form, shape, seed ^ own));
        let weights = LinearWeights::new(weight).with_bias(bias);
        let linear = Linear::new(engine, &weights, &input, &output).unwrap().scaled(scale as f32).unwrap();
        run(engine, linear.adding_to(&input, &output));
        assert_rows("the sum", engine, &output, &(before + x.dot(&w.t()) * scale + &b));
        run(engine, linear.recording(&input, &output));
        assert_rows("the output", engine, &output, &(x.dot(&w.t()) * scale + &b));

        let (of_weight, of_bias) = ([outputs, inputs], [outputs]);
        let expected = vec![
            (Input, &read[..], g.dot(&w) * scale),
            (Weight, &of_weight, g.t().dot(&x) * scale),
            (Bias, &of_bias, g.sum_axis(Axis(0)).insert_axis(Axis(0))),
        ];
        check_backward(engine, (form, seed), [&input, &given], expected, |wanted| linear.backward(engine, &input, wanted).unwrap());
    }

    #[test]
    fn a_norm_and_its_gradients(
        form in forms(),
        (items, heads, length) in (1..3_usize, 1..4_usize, 0..20_usize),
        columns in prop_oneof![3 => 2..70_usize, 1 => 257..400_usize],
        is_cramped: bool,
        seed: u64,
    ) {
        let engine = &if is_cramped { cramped_engine() } else { full_engine() };
        let shape = [items, heads, length, columns.next_multiple_of(if form.1 { 4 } else { 1 })];
        let [(input, x), (weight, w), (output, _), (given, g)] =
            [(&shape[..], 1), (&shape[3..], 2), (&shape, 3), (&shape, 4)].map(|(shape, own)| placed(engine, form, shape, seed ^ own));
        let mean = |rows: Array2<f64>| rows.mean_axis(Axis(1)).unwrap().insert_axis(Axis(1));
        let root = (mean(&x * &x) + 0.01).sqrt();
        let unit = &x / &root;
        let norm = RmsNorm::new(engine, &weight, 0.01, &input, &output).unwrap();
        run(engine, norm.recording(&input, &output));
        assert_rows("the output", engine, &output, &(&unit * &w));

        let expected = vec![
            (Input, &shape[..], (&g * &w - &unit * &mean(&g * &w * &unit)) / &root),
            (Weight, &shape[3..], (&g * &unit).sum_axis(Axis(0)).insert_axis(Axis(0))),
        ];
        check_backward(engine, (form, seed), [&input, &given], expected, |wanted| norm.backward(engine, &input, wanted).unwrap());
        run(engine, norm.recording(&input, &input));
        assert_rows("the output in place", engine, &input, &(unit * w));
    }

    #[test]
    fn a_rotation_on_several_axes_and_its_gradient(
        axis_of_pair in prop::collection::vec(0..3_usize, 1..12),
        (items, length) in (prop_oneof![4 => 1..4_usize, 1 => Just(35)], 0..20_usize),
        [is_interleaved, is_shared] in any::<[bool; 2]>(),
        seed: u64,
    ) {
        let (engine, pairs, mut random) = (&cramped_engine(), axis_of_pair.len(), fastrand::Rng::with_seed(seed));
        let host = HostRotary { is_interleaved, size: 2 * pairs, base: 1e4 };
        let (rotary, shape) = (host.rotary().axes(axis_of_pair.clone()), [items, 2, length, 2 * pairs + 3]);
        let axes = axis_of_pair.iter().max().unwrap() + 1;
        let positions = Array3::from_shape_simple_fn((axes, if is_shared { 1 } else { items }, length), || random.i64(-9..1 << 33));
        let (input, x) = placed(engine, (F32, false), &shape, seed);
        let (x, output) = (x.to_shape(shape).unwrap().to_owned(), poisoned(engine, F32, &shape));
        for (sign, rotation) in [(1, Rotation::new(engine, &rotary, &input, &output)), (-1, Rotation::backward(engine, &rotary, &input, &output))] {
            let mut expected = x.clone().into_dimensionality::<Ix4>().unwrap();
            for (pair, &axis) in axis_of_pair.iter().enumerate() {
                let turned = host.turn(x.clone(), |item, row| sign * positions[[axis, item % positions.dim().1, row]]);
                for column in if is_interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pair + pairs] } {
                    expected.slice_mut(s![.., .., .., column]).assign(&turned.slice(s![.., .., .., column]));
                }
            }
            run(engine, rotation.unwrap().recording_at(&input, &output, &positions));
            assert_close("output", &download(engine, &output), &expected.into_dyn(), tolerance(F32));
        }
    }
}

#[test]
fn the_gradient_of_the_input_may_overwrite_that_of_the_output() {
    let (engine, form) = (&full_engine(), (F32, true));
    let [(input, x), (weight, w), (given, g)] = [([9, 8], 1), ([8, 8], 2), ([9, 8], 3)]
        .map(|(shape, seed)| placed(engine, form, &shape, seed));
    let (linear, of_weight) = (
        Linear::new(engine, &LinearWeights::new(weight), &input, &given).unwrap(),
        poisoned(engine, F32, &[8, 8]),
    );
    let wanted = OperationGradients::new(&given).with(Input, &given).with(Weight, &of_weight);
    run(engine, linear.backward(engine, &input, &wanted).unwrap().recording(&input, &wanted));
    assert_rows("the input's gradient", engine, &given, &g.dot(&w));
    assert_rows("the weight's gradient", engine, &of_weight, &g.t().dot(&x));
}

#[test]
fn a_norm_passes_over_rows_with_no_gradient() {
    let engine = &full_engine();
    let (input, given) =
        (poisoned(engine, F32, &[3, 8]), engine.allocate(Layout::new(F32, [3, 8])).unwrap());
    let ((weight, _), of_input, of_weight) = (
        placed(engine, (F32, true), &[8], 1),
        poisoned(engine, F32, &[3, 8]),
        poisoned(engine, F32, &[8]),
    );
    let wanted = OperationGradients::new(&given).with(Input, &of_input).with(Weight, &of_weight);
    let norm = RmsNorm::new(engine, &weight, 1e-6, &input, &input).unwrap();
    run(engine, norm.backward(engine, &input, &wanted).unwrap().recording(&input, &wanted));
    for gradient in [of_input, of_weight] {
        assert_eq!(download(engine, &gradient), ArrayD::<f32>::zeros(gradient.layout().shape()));
    }
}

#[test]
fn bad_input_is_named() {
    let engine = &full_engine();
    let floats = |shape: &[usize]| poisoned(engine, F32, shape);
    let (input, given, weight) = (floats(&[5, 8]), floats(&[5, 4]), floats(&[4, 8]));
    let linear = Linear::new(engine, &LinearWeights::new(&weight), &input, &given).unwrap();
    assert_refused(linear.clone().scaled(f32::NAN), "scale");
    let wanting = |of, shape| OperationGradients::new(&given).with(of, &floats(shape));
    assert_refused(linear.backward(engine, &input, &wanting(Bias, &[4])), "a bias");
    assert_refused(linear.backward(engine, &input, &wanting(Weight, &[8, 4])), "grad_weight");
    assert_refused(
        linear.backward(engine, &input, &OperationGradients::new(&input)),
        "grad_output",
    );
    let backward = linear.backward(engine, &input, &wanting(Weight, &[4, 8])).unwrap();
    assert_refused(backward.recording(&input, &wanting(Input, &[5, 8])), "as planned");
    assert_refused(
        backward.recording(&input, &OperationGradients::new(&given).with(Weight, &weight)),
        "grad_weight",
    );

    assert_refused(RmsNorm::new(engine, &floats(&[4]), 1e-6, &input, &input), "input");
    assert_refused(RmsNorm::new(engine, &floats(&[8]), 0.0, &input, &input), "epsilon");
    let rotation = |axes: &[usize]| {
        Rotation::new(engine, &Rotary::split_half().axes(axes.to_vec()), &input, &input)
    };
    assert_refused(rotation(&[0, 1, 2]), "rotary axes");
    assert_refused(rotation(&[0, 1, 2, usize::MAX]), "rotary axes");
    assert_refused(
        rotation(&[0, 1, 2, 2]).unwrap().recording_at(&input, &input, &Array3::zeros((2, 1, 5))),
        "positions",
    );
}
