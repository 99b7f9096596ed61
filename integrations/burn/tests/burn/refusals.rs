//! Calls that get an error.

use burn::backend::DispatchDevice;
use burn::nn::attention::MultiHeadAttentionConfig;
use burn::tensor::{Device, FloatDType, Tensor};
use wgpu_attention::{Attention, Custom, Error, Input, Inputs, Position};
use wgpu_attention_burn::{MhaInput, MultiHeadAttention, adopt, allow_matrices, attend, open};

use crate::support::{device, drawn, leaf, own_setup};

const SHAPE: [usize; 4] = [1, 2, 6, 4];

/// Asserts the error's variant, and the argument that it names.
macro_rules! assert_refused {
    ($result:expr, $variant:ident, $argument:expr) => {
        match $result.map(drop) {
            Err(wgpu_attention::Error::$variant(wrong)) => assert_eq!(wrong.argument, $argument),
            other => panic!("expected Error::{}, found {other:?}", stringify!($variant)),
        }
    };
}
pub(crate) use assert_refused;

#[test]
fn a_device_that_burn_opened_by_itself() {
    let x = Tensor::<4>::ones(SHAPE, &Device::wgpu_options().setup(own_setup()).init().unwrap());
    assert_refused!(attend(&Attention::new(), &Inputs::new(&x, &x, &x)), Value, "device");
    assert_refused!(allow_matrices(&x.device(), true), Value, "device");
}

#[test]
fn opening_a_device_twice() {
    device();
    let error = open(Device::wgpu_options()).unwrap_err();
    assert!(matches!(error, burn::tensor::wgpu::WgpuInitError::Registration { .. }), "{error}");
}

#[test]
fn tensors_on_two_devices() {
    let (x, stray) = (drawn(SHAPE, 1), Tensor::<4>::ones(SHAPE, &adopt(own_setup()).unwrap()));
    assert_refused!(attend(&Attention::new(), &Inputs::new(&x, &x, stray)), Value, "v");
}

#[test]
fn two_checkpointing_strategies() {
    let (x, other) =
        (drawn(SHAPE, 1), Tensor::<4>::ones(SHAPE, &device().gradient_checkpointing()));
    assert_refused!(attend(&Attention::new(), &Inputs::new(&x, other, &x)), Value, "k");
}

#[test]
fn wrong_tensors() {
    let (x, plain) = (drawn(SHAPE, 1), Attention::new());
    assert_refused!(attend(&plain, &Inputs::new(&x, drawn([1, 2, 6, 5], 1), &x)), Shape, "k");
    assert_refused!(attend(&plain, &Inputs::new(x.clone().unsqueeze::<5>(), &x, &x)), Shape, "q");
    let double = Tensor::<4>::empty(SHAPE, (&device(), FloatDType::F64.into()));
    assert_refused!(attend(&plain, &Inputs::new(&x, &x, double)), Element, "v");
    let t5 = Attention::new().position(Position::t5_two_way(20));
    assert_refused!(attend(&t5, &Inputs::new(&x, &x, &x)), Presence, "t5_table");
}

#[test]
fn gradients_that_do_not_exist_are_refused_in_the_forward_pass() {
    let x = leaf(SHAPE, 1);
    let masked = Inputs::new(&x, &x, &x).with(Input::KeyMask, leaf([1, 6], 2));
    assert_refused!(attend(&Attention::new(), &masked), Presence, "grad_key_mask");

    let doubled = Attention::new().custom(Custom::new().score("return 2.0 * score;"));
    let error = attend(&doubled, &Inputs::new(&x, &x, &x)).unwrap_err();
    assert!(
        matches!(&error, Error::Presence(wrong) if wrong.argument.contains("derivative")),
        "{error}"
    );
    let x = x.inner();
    assert_eq!(attend(&doubled, &Inputs::new(&x, &x, &x)).unwrap().dims(), SHAPE);
}

#[test]
fn an_output_that_burn_cannot_allocate() {
    let x = drawn([1, 1, 1, 1024], 1).inner();
    let q = x.clone().expand([1, 1, 1 << 28, 1024]);
    let error = attend(&Attention::new(), &Inputs::new(q, &x, &x)).unwrap_err();
    assert!(matches!(error, Error::Device(_)), "{error}");
}

#[test]
fn while_burn_captures_a_graph() {
    let device = adopt(own_setup()).unwrap();
    let x = Tensor::<4>::ones(SHAPE, &device);
    let DispatchDevice::Cube(inner) = device.as_dispatch() else { panic!("{device:?}") };
    inner.client().graph_prepare().unwrap();
    assert_refused!(attend(&Attention::new(), &Inputs::new(&x, &x, &x)), Value, "device");

    let (config, training) = (MultiHeadAttentionConfig::new(4, 2), device.clone().autodiff());
    let module = MultiHeadAttention::from(config.with_dropout(0.5).init(&training));
    let input = MhaInput::self_attn(Tensor::ones([1, 6, 4], &training));
    assert_refused!(module.forward(input), Value, "device");
}
