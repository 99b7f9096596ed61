//! Position schemes, patterns and the other terms, with the gradients of their tables.

use burn::tensor::activation::softmax;
use burn::tensor::{FloatDType, Tensor, TensorData};
use wgpu_attention::ndarray::Array4;
use wgpu_attention::{Attention, Input, Inputs, OutputGradients, Pattern, Position, reference};
use wgpu_attention_burn::attend;

use crate::formula::{only, pairs, plain, relative_scores, rows, scores, t5_bias, weigh};
use crate::support::{
    TOLERANCE, assert_close, assert_same, assert_same_within, device, drawn, leaf, values,
};

const TOKENS: usize = 72;

fn qkv(heads: usize) -> [Tensor<4>; 3] {
    [1, 2, 3].map(|seed| leaf([2, heads, TOKENS, 8], seed))
}

#[test]
fn t5_in_a_window_with_a_global_token() {
    let ([q, k, v], table) = (qkv(2), leaf([8, 2], 4));
    let pattern = Pattern::window(9, 12) | Pattern::global([0]);
    let attention = Attention::new().position(Position::t5_two_way(20)).pattern(pattern);
    let inputs = Inputs::new(&q, &k, &v).with(Input::T5Table, &table);
    let is_visible = |i, j| (-9..=12).contains(&(j - i)) || i == 0 || j == 0;
    assert_same(
        &[&q, &k, &v, &table],
        || attend(&attention, &inputs).unwrap(),
        || weigh(only(scores(&q, &k) + t5_bias(&table, TOKENS), is_visible), &v),
    );
}

#[test]
fn causal_alibi() {
    let [q, k, v] = qkv(2);
    let attention = Attention::new().position(Position::alibi()).causal(true);
    let distances = TensorData::new(pairs(TOKENS, |i, j| (i - j) as f32), [1, 1, TOKENS, TOKENS]);
    let slopes = Tensor::<1>::from_floats([1.0 / 16.0, 1.0 / 256.0], &device());
    let penalties = Tensor::<4>::from_data(distances, &device()) * slopes.reshape([1, 2, 1, 1]);
    assert_same(
        &[&q, &k, &v],
        || attend(&attention, &Inputs::new(&q, &k, &v)).unwrap(),
        || weigh(only(scores(&q, &k) - penalties, |i, j| j <= i), &v),
    );
}

fn clipped(table: &Tensor<2>) -> Tensor<3> {
    rows(table, TOKENS, |i, j| (j - i).clamp(-5, 3) + 5)
}

#[test]
fn shaw_keys_and_values() {
    let ([q, k, v], keys, vectors) = (qkv(2), leaf([9, 8], 4), leaf([9, 8], 5));
    let inputs =
        Inputs::new(&q, &k, &v).with(Input::ShawKeys, &keys).with(Input::ShawValues, &vectors);
    assert_same(
        &[&q, &k, &v, &keys, &vectors],
        || attend(&Attention::new().position(Position::shaw(5, 3)), &inputs).unwrap(),
        || {
            let weights = softmax(scores(&q, &k) + relative_scores(&q, clipped(&keys)), 3);
            let added = weights.clone().unsqueeze_dim::<5>(4) * clipped(&vectors).unsqueeze();
            weights.matmul(v.clone()) + added.sum_dim(3).squeeze_dim(3)
        },
    );
}

#[test]
fn transformer_xl() {
    let ([q, k, v], keys) = (qkv(1), leaf([9, 8], 4));
    let (content, position) = (leaf([1, 8], 5), leaf([1, 8], 6));
    let inputs = Inputs::new(&q, &k, &v)
        .with(Input::XlKeys, &keys)
        .with(Input::XlContentBias, &content)
        .with(Input::XlPositionBias, &position);
    let plus = |bias: &Tensor<2>| q.clone() + bias.clone().unsqueeze();
    assert_same(
        &[&q, &k, &v, &keys, &content, &position],
        || attend(&Attention::new().position(Position::transformer_xl(5, 3)), &inputs).unwrap(),
        || {
            weigh(
                scores(&plus(&content), &k) + relative_scores(&plus(&position), clipped(&keys)),
                &v,
            )
        },
    );
}

#[test]
fn deberta() {
    let ([q, k, v], keys, queries) = (qkv(1), leaf([12, 8], 4), leaf([12, 8], 5));
    let inputs = Inputs::new(&q, &k, &v)
        .with(Input::DebertaKeys, &keys)
        .with(Input::DebertaQueries, &queries);
    let row = |i: i32, j: i32| (6 - (j - i)).clamp(0, 11);
    let attention = Attention::new().position(Position::deberta(None)).scale(8_f32.sqrt().recip());
    assert_same(
        &[&q, &k, &v, &keys, &queries],
        || attend(&attention, &inputs).unwrap(),
        || {
            let of_queries = relative_scores(&q, rows(&keys, TOKENS, row));
            let of_keys = relative_scores(&k, rows(&queries, TOKENS, |j, i| row(i, j)));
            weigh(scores(&q, &k) + of_queries + of_keys.transpose(), &v)
        },
    );
}

#[test]
fn a_grid_table() {
    let ([q, k, v], table) = (qkv(2), leaf([2, 3, 5], 4));
    let inputs = Inputs::new(&q, &k, &v).with(Input::GridTable, &table);
    let cell = |i: i32, j: i32| 5 * (j / 9 - i / 9).clamp(-1, 1) + (j % 9 - i % 9).clamp(-2, 2) + 7;
    assert_same(
        &[&q, &k, &v, &table],
        || attend(&Attention::new().position(Position::grid(&[8, 9])), &inputs).unwrap(),
        || {
            let bias = rows(&table.clone().reshape([2, 15]).transpose(), TOKENS, cell);
            weigh(scores(&q, &k) + bias.permute([2, 0, 1]).unsqueeze(), &v)
        },
    );
}

#[test]
fn grouped_cross_attention_with_a_broadcast_bias() {
    let (q, k, v) = (leaf([2, 2, 5, 8], 1), leaf([2, 1, 33, 8], 2), leaf([2, 1, 33, 3], 3));
    let bias = leaf([1, 2, 1, 33], 4);
    let inputs = Inputs::new(&q, &k, &v).with(Input::Bias, &bias);
    assert_same(
        &[&q, &k, &v, &bias],
        || attend(&Attention::new(), &inputs).unwrap(),
        || weigh(scores(&q, &k) + bias.clone(), &v),
    );
}

#[test]
fn half_precision() {
    let [q, k, v] = qkv(2);
    let half = |tensor: &Tensor<4>| tensor.clone().cast(FloatDType::F16);
    let rounded = |tensor| half(tensor).cast(FloatDType::F32);
    assert_same_within(
        2e-3,
        &[&q, &k, &v],
        || {
            let inputs = Inputs::new(half(&q), half(&k), half(&v));
            let output = attend(&Attention::new(), &inputs).unwrap();
            assert_eq!(output.dtype(), FloatDType::F16.into());
            output.cast(FloatDType::F32)
        },
        || plain(&rounded(&q), &rounded(&k), &rounded(&v)),
    );
}

#[test]
fn only_the_table_learns() {
    let [q, k, v] = [1, 2, 3].map(|seed| drawn([2, 2, TOKENS, 8], seed));
    let table = leaf([8, 2], 4);
    // `k` has no autodiff at all, and `q` and `v` require no gradient.
    let inputs = Inputs::new(&q, k.clone().inner(), &v).with(Input::T5Table, &table);
    assert_same(
        &[&table],
        || attend(&Attention::new().position(Position::t5_two_way(20)), &inputs).unwrap(),
        || weigh(scores(&q, &k) + t5_bias(&table, TOKENS), &v),
    );
}

#[test]
fn without_autodiff() {
    let [q, k, v] = qkv(2).map(Tensor::inner);
    let output = attend(&Attention::new(), &Inputs::new(&q, &k, &v)).unwrap();
    assert!(!output.device().is_autodiff());
    assert_close("the output", &values(&output), &values(&plain(&q, &k, &v)), TOLERANCE);
}

#[test]
fn with_gradient_checkpointing() {
    let device = device().gradient_checkpointing();
    let x = Tensor::<4>::from_data(drawn([2, 2, TOKENS, 8], 1).into_data(), &device).require_grad();
    let gradient = |attend: &dyn Fn(&Tensor<4>) -> Tensor<4>| {
        // burn recomputes cheap operations like these on each side of the call.
        let gradients = (attend(&(x.clone() * 2.0).sin()) + 1.0).sin().sum().backward();
        values(&x.grad(&gradients).unwrap())
    };
    let found = gradient(&|x| attend(&Attention::new(), &Inputs::new(x, x, x)).unwrap());
    assert_close("the gradient", &found, &gradient(&|x| plain(x, x, x)), TOLERANCE);
}

/// burn has no counterpart of this call, so the CPU reference stands in.
#[test]
fn the_most_gradients_that_a_call_can_have() {
    let qkv = [Input::Q, Input::K, Input::V, Input::QGlobal, Input::KGlobal, Input::VGlobal];
    let others = [
        (Input::XlKeys, [1, 2, 5, 8]),
        (Input::XlContentBias, [1, 1, 2, 8]),
        (Input::XlPositionBias, [1, 1, 2, 8]),
        (Input::Bias, [1, 2, 12, 12]),
        (Input::Sinks, [1, 1, 1, 2]),
    ];
    let shapes = qkv.map(|input| (input, [1, 2, 12, 8])).into_iter().chain(others);
    let x = drawn([1, 2, 12, 8], 0);
    let leaves = shapes
        .zip(1..)
        .fold(Inputs::new(x.clone(), x.clone(), x.clone()), |leaves, ((input, shape), seed)| {
            leaves.with(input, leaf(shape, seed))
        });
    let attention = Attention::new()
        .position(Position::transformer_xl(2, 2))
        .pattern(Pattern::window(3, 3) | Pattern::global([0]));
    let output = attend(&attention, &leaves.map(|_, leaf: &Tensor<4>| leaf.into())).unwrap();
    let gradients = (output * x.clone()).sum().backward();

    let on_host =
        |tensor: &Tensor<4>| Array4::from_shape_vec(tensor.dims(), values(tensor)).unwrap();
    let arrays = leaves.map(|_, leaf| on_host(leaf).into());
    let (grad_output, wanted) = (OutputGradients::new(on_host(&x)), arrays.differentiable());
    assert_eq!(wanted.len(), 11);
    let expected = reference::gradients(&attention, &arrays, &grad_output, &wanted).unwrap();
    for (input, expected) in expected.iter() {
        let found = values(&leaves.get(input).unwrap().grad(&gradients).unwrap());
        let expected: Vec<_> = expected.iter().map(|&value| value as f32).collect();
        assert_close(input.name(), &found, &expected, TOLERANCE);
    }
}
