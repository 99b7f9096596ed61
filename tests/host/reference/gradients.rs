//! The reference's gradients, against finite differences of its own forward pass.

use wgpu_attention::ndarray::{Array1, Array2, Array3, ArrayD, arr0, array, s};
use wgpu_attention::{
    Arrays, Attention, Error, Gradients, HostTensor, Input, Lengths, OutputGradients, Pattern,
    Position, reference,
};

/// Inputs are multiples of this, so that a step either way is exact in f32.
const STEP: f32 = 1.0 / 16_384.0;

fn noise(shape: &[usize], seed: u64) -> ArrayD<f32> {
    let mut random = fastrand::Rng::with_seed(seed).fork();
    ArrayD::from_shape_simple_fn(shape, || random.i32(-16_384..16_384) as f32 * STEP)
}

/// Two items, four heads on two key heads, five queries, six keys, and head sizes 3 and 2.
fn arrays(others: &[(Input, &[usize])]) -> Arrays<'static> {
    let [q, k, v] = [([2, 4, 5, 3], 101), ([2, 2, 6, 3], 102), ([2, 2, 6, 2], 103)]
        .map(|(shape, seed)| noise(&shape, seed));
    let add = |arrays: Arrays<'static>, &(input, shape): &(Input, &[usize])| {
        arrays.with(input, noise(shape, input as u64))
    };
    others.iter().fold(Arrays::new(q, k, v), add)
}

fn given(attention: &Attention, arrays: &Arrays) -> OutputGradients<HostTensor<'static>> {
    let shape = attention.shape(&arrays.layouts().unwrap()).unwrap();
    OutputGradients::new(noise(&shape.output(), 104)).with_lse(noise(&shape.lse(), 105))
}

fn all_gradients(
    attention: &Attention,
    arrays: &Arrays,
    given: &OutputGradients<HostTensor>,
) -> Gradients<ArrayD<f64>> {
    reference::gradients(attention, arrays, given, &arrays.differentiable()).unwrap()
}

/// An empty row's `lse` is a huge constant, which would swamp the rest.
fn loss(attention: &Attention, arrays: &Arrays, given: &OutputGradients<HostTensor>) -> f64 {
    let attended = reference::attend(attention, arrays).unwrap();
    let (grad_output, grad_lse) = (given.output().values(), given.lse().unwrap().values());
    let terms = attended.output.iter().zip(&grad_output).chain(attended.lse.iter().zip(&grad_lse));
    terms.filter(|(value, _)| **value > -1e30).map(|(value, &by)| value * f64::from(by)).sum()
}

/// Checks every number of every gradient, with and without dropout.
#[track_caller]
fn check(attention: Attention, arrays: Arrays) {
    let (given, arrays) = (given(&attention, &arrays), arrays.dropout_seed(5));
    for attention in [attention.clone(), attention.dropout(0.3)] {
        let gradients = all_gradients(&attention, &arrays, &given);
        for input in arrays.differentiable() {
            let (values, gradient) = (arrays.get(input).unwrap().values(), gradients.get(input));
            let gradient = gradient.unwrap();
            assert_eq!(gradient.shape(), values.shape(), "{input}");
            assert!(gradient.iter().any(|found| found.abs() > 1e-3), "{input} has no effect");
            for (index, found) in gradient.indexed_iter() {
                let [above, below] = [STEP, -STEP].map(|step| {
                    let mut moved = values.to_owned();
                    moved[&index] += step;
                    loss(&attention, &arrays.clone().with(input, moved), &given)
                });
                let slope = (above - below) / f64::from(2.0 * STEP);
                assert!((found - slope).abs() < 1e-7, "{input} {index:?}: {found}, not {slope}");
            }
        }
    }
}

fn under(position: Position) -> Attention {
    Attention::new().position(position).softcap(0.8)
}

#[test]
fn grouped_heads_and_keys_that_serve_every_item() {
    check(Attention::new(), arrays(&[]));
    check(Attention::new().causal(true).scale(-1.5), arrays(&[(Input::K, &[2, 6, 3])]));
    let fewer_axes = arrays(&[(Input::Q, &[5, 3]), (Input::K, &[6, 3]), (Input::V, &[6, 2])]);
    check(Attention::new(), fewer_axes);
}

#[test]
fn biases_on_any_axes_with_sinks_and_a_soft_cap() {
    for shape in [&[2, 4, 5, 6][..], &[2, 1, 1, 6], &[4, 1, 6], &[5, 1], &[6], &[]] {
        check(under(Position::alibi()), arrays(&[(Input::Bias, shape), (Input::Sinks, &[4])]));
    }
}

#[test]
fn t5_tables_of_every_shape() {
    for shape in [&[8, 4][..], &[8, 1], &[8]] {
        for position in [Position::t5_two_way(5), Position::t5_one_way(6)] {
            check(under(position), arrays(&[(Input::T5Table, shape)]));
        }
    }
}

#[test]
fn shaw_tables_for_each_head_or_for_all() {
    let attention = || under(Position::shaw(2, 1));
    check(attention(), arrays(&[(Input::ShawKeys, &[4, 4, 3]), (Input::ShawValues, &[4, 2])]));
    check(attention(), arrays(&[(Input::ShawKeys, &[1, 4, 3]), (Input::ShawValues, &[4, 4, 2])]));
    check(attention(), arrays(&[(Input::ShawKeys, &[4, 3])]));
}

#[test]
fn transformer_xl_keys_and_biases() {
    let tables = arrays(&[
        (Input::XlKeys, &[4, 5, 3]),
        (Input::XlContentBias, &[4, 3]),
        (Input::XlPositionBias, &[4, 3]),
    ]);
    check(under(Position::transformer_xl(3, 1)), tables);
}

#[test]
fn global_inputs_and_repeated_blocks() {
    let globals = arrays(&[
        (Input::QGlobal, &[2, 4, 5, 3]),
        (Input::KGlobal, &[1, 2, 6, 3]),
        (Input::VGlobal, &[2, 2, 6, 2]),
    ]);
    check(Attention::new().pattern(Pattern::window(1, 0) | Pattern::global([2])), globals);
    let blocks = Pattern::blocks(3, array![[[2_u32, 1], [0, 3]]]);
    check(Attention::new().pattern(blocks), arrays(&[]));
}

#[test]
fn caches_padding_and_rows_that_have_only_a_sink() {
    let with_sinks = || arrays(&[(Input::Sinks, &[4]), (Input::Bias, &[5, 6])]);
    let causal = || Attention::new().causal(true);
    check(causal(), with_sinks().lengths(Lengths::cached([3, 0])));
    check(causal(), arrays(&[]).lengths(Lengths::cached([6, 2])));
    check(causal().pattern(Pattern::window(1, 0)), with_sinks().lengths(Lengths::ring([9, 100])));
    check(causal(), with_sinks().with(Input::QueryMask, array![true, false, true, true, false]));
    let square = arrays(&[(Input::Q, &[2, 4, 6, 3]), (Input::Sinks, &[4])]);
    check(causal(), square.lengths(Lengths::padded([4, 1])));
}

#[test]
fn nan_in_hidden_keys_and_empty_rows_changes_no_gradient() {
    let attention = under(Position::shaw(1, 1));
    let clean = arrays(&[(Input::ShawKeys, &[3, 3]), (Input::ShawValues, &[3, 2])])
        .with(Input::Sinks, noise(&[4], 1))
        .with(Input::KeyMask, Array1::from_shape_fn(6, |key| key != 2))
        .with(Input::QueryMask, Array1::from_shape_fn(5, |row| row != 2));
    let spoilt = |tensor: &HostTensor| {
        let mut values = tensor.values().to_owned();
        values.slice_mut(s![.., .., 2, ..]).fill(f32::NAN);
        values
    };
    let spoil =
        |arrays: Arrays<'static>, input| arrays.with(input, spoilt(clean.get(input).unwrap()));
    let dirty = [Input::Q, Input::K, Input::V].into_iter().fold(clean.clone(), spoil);
    let given = given(&attention, &clean);
    let dirty_given = OutputGradients::new(spoilt(given.output())).with_lse(given.lse().unwrap());
    assert_eq!(
        all_gradients(&attention, &dirty, &dirty_given),
        all_gradients(&attention, &clean, &given)
    );
}

#[test]
fn a_row_with_only_a_gradient_of_lse_counts() {
    let none = Array2::<f32>::zeros([0, 1]);
    let arrays = Arrays::new(array![[1.0_f32], [1.0]], &none, &none).with(Input::Sinks, arr0(0.5));
    let given = OutputGradients::new(array![[0.0_f32], [0.0]]).with_lse(array![2.0_f32, 3.0]);
    let gradients = all_gradients(&Attention::new(), &arrays, &given);
    assert_eq!(gradients.get(Input::Sinks), Some(&arr0(5.0).into_dyn()));
}

#[test]
fn only_the_wanted_gradients_come_back() {
    let (attention, arrays) = (Attention::new(), arrays(&[]));
    let given = given(&attention, &arrays);
    let some = reference::gradients(&attention, &arrays, &given, &[Input::K, Input::K]).unwrap();
    let all = all_gradients(&attention, &arrays, &given);
    assert_eq!(some.iter().collect::<Vec<_>>(), [(Input::K, all.get(Input::K).unwrap())]);
}

#[test]
fn misshapen_and_impossible_gradients_are_named() {
    let attention = Attention::new();
    let arrays = arrays(&[]).with(Input::KeyMask, Array1::from_elem(6, true));
    let good = given(&attention, &arrays);
    let refusal = |given, wanted| reference::gradients(&attention, &arrays, given, wanted);
    let transposed = OutputGradients::new(noise(&[2, 5, 4, 2], 0));
    let short = good.clone().with_lse(Array3::<f32>::zeros([2, 4, 1]));
    for (given, name) in [(&transposed, "grad_output"), (&short, "grad_lse")] {
        assert!(matches!(refusal(given, &[]), Err(Error::Shape(cause)) if cause.argument == name));
    }
    for (wanted, name) in [(&[Input::Bias], "grad_bias"), (&[Input::KeyMask], "grad_key_mask")] {
        let outcome = refusal(&good, wanted);
        assert!(matches!(outcome, Err(Error::Presence(cause)) if cause.argument == name));
    }
}
