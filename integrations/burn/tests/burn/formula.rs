//! Attention in burn's own operations. It shares no code with the shaders.

use burn::tensor::activation::softmax;
use burn::tensor::{Bool, Int, Tensor, TensorData};

use crate::support::device;

/// `q·k / sqrt(head size)` for every pair.
pub(crate) fn scores(q: &Tensor<4>, k: &Tensor<4>) -> Tensor<4> {
    q.clone().matmul(k.clone().transpose()) / (q.dims()[3] as f32).sqrt()
}

pub(crate) fn weigh(scores: Tensor<4>, v: &Tensor<4>) -> Tensor<4> {
    softmax(scores, 3).matmul(v.clone())
}

pub(crate) fn plain(q: &Tensor<4>, k: &Tensor<4>, v: &Tensor<4>) -> Tensor<4> {
    weigh(scores(q, k), v)
}

/// `of(i, j)` for each query and key of a self-attention, row by row.
pub(crate) fn pairs<T>(tokens: usize, of: impl Fn(i32, i32) -> T) -> Vec<T> {
    (0..tokens * tokens).map(|pair| of((pair / tokens) as i32, (pair % tokens) as i32)).collect()
}

pub(crate) fn only(scores: Tensor<4>, is_visible: impl Fn(i32, i32) -> bool) -> Tensor<4> {
    let shape @ [.., tokens] = scores.dims();
    let hidden = TensorData::new(pairs(tokens, |i, j| !is_visible(i, j)), [1, 1, tokens, tokens]);
    scores.mask_fill(Tensor::<4, Bool>::from_data(hidden, &device()).expand(shape), -1e30)
}

/// For each pair, the row of a table that `row(i, j)` names: `[queries, keys, columns]`.
pub(crate) fn rows(table: &Tensor<2>, tokens: usize, row: impl Fn(i32, i32) -> i32) -> Tensor<3> {
    let rows = TensorData::new(pairs(tokens, row), [tokens * tokens]);
    let rows = Tensor::<1, Int>::from_data(rows, &device());
    table.clone().select(0, rows).reshape([tokens, tokens, table.dims()[1]])
}

/// The bias of a two-way T5 table of 8 buckets that reaches to a distance of 20.
pub(crate) fn t5_bias(table: &Tensor<2>, tokens: usize) -> Tensor<4> {
    let bucket = |i: i32, j: i32| {
        let distance = (j - i).abs();
        let widening = 2.0 + 2.0 * (f64::from(distance) / 2.0).ln() / 10_f64.ln();
        4 * i32::from(j > i) + if distance < 2 { distance } else { (widening as i32).min(3) }
    };
    rows(table, tokens, bucket).permute([2, 0, 1]).unsqueeze()
}

/// Each query's product with its pairs' vectors, scaled as [`scores`] are.
pub(crate) fn relative_scores(q: &Tensor<4>, vectors: Tensor<3>) -> Tensor<4> {
    let products = q.clone().unsqueeze_dim::<5>(3) * vectors.unsqueeze();
    products.sum_dim(4).squeeze_dim(4) / (q.dims()[3] as f32).sqrt()
}
