//! Calls among burn's queued work, with nothing that waits between them.

use std::thread;

use burn::tensor::Tensor;
use wgpu_attention::{Attention, Inputs};
use wgpu_attention_burn::{adopt, attend};

use crate::formula::plain;
use crate::support::{TOLERANCE, assert_close, assert_same, drawn, leaf, own_setup, values};

const SHAPE: [usize; 4] = [2, 2, 24, 8];

fn ours(x: &Tensor<4>) -> Tensor<4> {
    attend(&Attention::new(), &Inputs::new(x, x, x)).unwrap()
}

fn burns(x: &Tensor<4>) -> Tensor<4> {
    plain(x, x, x)
}

/// Each round frees tensors that queued work still reads, and burn hands their memory out again.
fn chain(mut x: Tensor<4>, attend: fn(&Tensor<4>) -> Tensor<4>) -> Tensor<4> {
    for _ in 0..6 {
        let next = (x.clone() * 1.5).sin() + x.cos() * 0.25;
        x = attend(&next) * 0.5 + next * 0.5;
    }
    x
}

#[test]
fn a_chain_of_calls_and_operations() {
    let x = leaf(SHAPE, 1);
    assert_same(&[&x], || chain(x.clone(), ours), || chain(x.clone(), burns));
}

#[test]
fn chains_on_several_threads() {
    thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                let x = drawn(SHAPE, seed).inner();
                let (found, expected) = (chain(x.clone(), ours), chain(x, burns));
                assert_close("the output", &values(&found), &values(&expected), TOLERANCE);
            });
        }
    });
}

#[test]
fn an_input_that_another_thread_has_only_queued() {
    let queued = || (drawn(SHAPE, 1).inner() * 2.0).sin();
    let x = thread::spawn(queued).join().unwrap();
    let found = thread::spawn(move || ours(&x)).join().unwrap();
    assert_close("the output", &values(&found), &values(&burns(&queued())), TOLERANCE);
}

/// burn overwrites a tensor that has one owner, and the backward pass reads both of these again.
#[test]
fn the_input_and_the_output_are_not_overwritten() {
    let x = leaf(SHAPE, 1);
    let through = |attend: fn(&Tensor<4>) -> Tensor<4>| {
        let input = x.clone() * 2.0;
        (attend(&input) + 3.0) + (input + 5.0)
    };
    assert_same(&[&x], || through(ours), || through(burns));
}

#[test]
fn on_the_applications_own_device() {
    let (x, own) = (drawn(SHAPE, 1).inner(), adopt(own_setup()).unwrap());
    let found = ours(&Tensor::from_data(x.to_data(), &own));
    assert_eq!(found.device(), own);
    assert_close("the output", &values(&found), &values(&burns(&x)), TOLERANCE);
}
