//! Tensors that are not stored row after row.

use burn::tensor::{Tensor, s};
use wgpu_attention::{Attention, Inputs};
use wgpu_attention_burn::attend;

use crate::formula::plain;
use crate::support::{assert_same, leaf, values};

fn ours(q: &Tensor<4>, k: &Tensor<4>, v: &Tensor<4>) -> Tensor<4> {
    attend(&Attention::new(), &Inputs::new(q, k, v)).unwrap()
}

/// `qkv` cuts the three inputs from `x`.
#[track_caller]
fn check<const D: usize>(x: Tensor<D>, qkv: impl Fn(Tensor<D>) -> [Tensor<4>; 3]) {
    let through = |attend: fn(&_, &_, &_) -> Tensor<4>| {
        let [q, k, v] = qkv(x.clone());
        attend(&q, &k, &v)
    };
    assert_same(&[&x], || through(ours), || through(plain));
}

#[test]
fn permuted() {
    for axes in [[0, 2, 1, 3], [0, 1, 3, 2], [3, 2, 1, 0], [2, 0, 3, 1]] {
        check(leaf([2, 4, 12, 8], 1), |x| [x.clone(), x.clone().sin(), x].map(|x| x.permute(axes)));
    }
}

/// burn makes these slices as views, since their offsets are multiples of 256 bytes.
#[test]
fn thirds_of_one_projection() {
    check(leaf([2, 20, 6, 64], 1), |x| {
        [0, 2, 4].map(|first| x.clone().narrow(2, first, 2).swap_dims(1, 2))
    });
}

#[test]
fn sliced_at_odd_places_and_with_steps() {
    check(leaf([3, 2, 30, 9], 1), |x| {
        let q = x.clone().slice(s![1..3, .., 3..10, 1..8]);
        [q, x.clone().slice(s![0..2, .., 0..30;2, 2..9]), x.slice(s![1..3, .., 15..30, 0..5])]
    });
}

/// burn's side gets copies, since its own gradients through expanded keys and values are wrong.
#[test]
fn expanded() {
    let (q, shared) = (leaf([2, 2, 12, 8], 1), leaf([1, 1, 12, 8], 2));
    let expanded = shared.clone().expand([2, 2, 12, 8]);
    let copied = shared.clone().repeat(&[2, 2, 1, 1]);
    assert_same(&[&q, &shared], || ours(&q, &expanded, &expanded), || plain(&q, &copied, &copied));
}

#[test]
fn gradients_that_come_back_transposed_or_expanded() {
    let [q, k, v] = [1, 2, 3].map(|seed| leaf([2, 2, 12, 8], seed));
    let losses: [fn(Tensor<4>) -> Tensor<4>; 2] = [Tensor::transpose, |output| output.sum_dim(3)];
    for then in losses {
        assert_same(&[&q, &k, &v], || then(ours(&q, &k, &v)), || then(plain(&q, &k, &v)));
    }
}

#[test]
fn no_queries_and_no_keys() {
    let (some, none) = (leaf([1, 2, 3, 8], 1), leaf([1, 2, 0, 8], 2));
    assert_eq!(ours(&none, &some, &some).dims(), [1, 2, 0, 8]);

    let output = ours(&some, &none, &none);
    assert_eq!(values(&output), [0.0; 48]);
    assert_eq!(values(&some.grad(&output.sum().backward()).unwrap()), [0.0; 48]);
}
