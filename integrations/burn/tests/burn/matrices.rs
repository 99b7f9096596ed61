//! Tensor cores, which burn requests unasked.

use burn::tensor::FloatDType;
use wgpu_attention::wgpu30::wgpu::Features;
use wgpu_attention::{Attention, Inputs};
use wgpu_attention_burn::{allow_matrices, attend, engine};

use crate::support::{assert_close, device, drawn, values};

#[test]
#[ignore = "needs cooperative matrices, and the shared device to itself"]
fn matrices_run_only_when_asked_for() {
    let features = engine(&device()).unwrap().device().features();
    assert!(features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX), "the device has none");
    let x = drawn([1, 2, 512, 64], 1).inner().cast(FloatDType::F16);
    let call = || values(&attend(&Attention::new(), &Inputs::new(&x, &x, &x)).unwrap());
    let has_compiled_matrices = || {
        let shaders = engine(&device()).unwrap().shaders();
        shaders.iter().any(|(_, source)| source.contains("coop_mat"))
    };

    let without = call();
    assert!(!has_compiled_matrices());
    allow_matrices(&device(), true).unwrap();
    let with = call();
    assert!(has_compiled_matrices());
    assert_close("the output", &with, &without, 2e-3);
    assert!(with != without, "the matrix kernel rounds its weights to f16, so it did not run");

    allow_matrices(&device(), false).unwrap();
    assert!(call() == without);
}
