//! Devices, seeded tensors and comparisons.

use std::sync::LazyLock;

use burn::tensor::wgpu::WgpuSetup;
use burn::tensor::{DType, Device, Gradients, Tensor, TensorData};
use wgpu_attention::wgpu30::wgpu;

/// For f32, as a share of the largest expected value or of 1.
pub(crate) const TOLERANCE: f32 = 5e-5;

/// All tests share it. It has autodiff.
pub(crate) fn device() -> Device {
    static DEVICE: LazyLock<Device> =
        LazyLock::new(|| wgpu_attention_burn::open(Device::wgpu_options()).unwrap());
    DEVICE.clone().autodiff()
}

/// A wgpu device as an application would open it, with no optional feature.
pub(crate) fn own_setup() -> WgpuSetup {
    // The Vulkan loader may crash when two threads make instances at once.
    device();
    static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
        wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends: wgpu::Backends::PRIMARY,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        })
    });
    let instance = INSTANCE.clone();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let wanted = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&wanted)).unwrap();
    WgpuSetup { backend: adapter.get_info().backend, instance, adapter, device, queue }
}

/// Numbers from -1 to 1.
pub(crate) fn drawn<const D: usize>(shape: [usize; D], seed: u64) -> Tensor<D> {
    let mut random = fastrand::Rng::with_seed(seed);
    let values = (0..shape.iter().product()).map(|_: usize| 2.0 * random.f32() - 1.0);
    Tensor::from_data(TensorData::new(values.collect(), shape), &device())
}

/// A drawn tensor that requires a gradient.
pub(crate) fn leaf<const D: usize>(shape: [usize; D], seed: u64) -> Tensor<D> {
    drawn(shape, seed).require_grad()
}

pub(crate) fn values<const D: usize>(tensor: &Tensor<D>) -> Vec<f32> {
    tensor.to_data().convert_dtype(DType::F32).try_to_vec().unwrap()
}

#[track_caller]
pub(crate) fn assert_close(what: &str, found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(largest > 1e-3, "{what} is expected to be zero, which would show little");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= tolerance * largest.max(1.0);
        assert!(is_close, "{what}[{index}] is {found}, not {expected}");
    }
}

/// A tensor of any rank whose gradient is compared.
pub(crate) trait Leaf {
    fn gradient(&self, gradients: &Gradients) -> Vec<f32>;
}

impl<const D: usize> Leaf for Tensor<D> {
    fn gradient(&self, gradients: &Gradients) -> Vec<f32> {
        values(&self.grad(gradients).expect("the tensor has a gradient"))
    }
}

/// Compares two results, and their gradients under a loss that weighs each element differently.
#[track_caller]
pub(crate) fn assert_same<const D: usize>(
    leaves: &[&dyn Leaf],
    ours: impl FnOnce() -> Tensor<D>,
    burns: impl FnOnce() -> Tensor<D>,
) {
    assert_same_within(TOLERANCE, leaves, ours, burns);
}

#[track_caller]
pub(crate) fn assert_same_within<const D: usize>(
    tolerance: f32,
    leaves: &[&dyn Leaf],
    ours: impl FnOnce() -> Tensor<D>,
    burns: impl FnOnce() -> Tensor<D>,
) {
    let step = |output: Tensor<D>| {
        let gradients = (output.clone() * drawn(output.dims(), 99)).sum().backward();
        let gradients: Vec<_> = leaves.iter().map(|leaf| leaf.gradient(&gradients)).collect();
        (output.dims(), values(&output), gradients)
    };
    let ((shape, output, gradients), expected) = (step(ours()), step(burns()));
    assert_eq!(shape, expected.0);
    assert_close("the output", &output, &expected.1, tolerance);
    for (index, (found, expected)) in gradients.iter().zip(&expected.2).enumerate() {
        assert_close(&format!("gradient {index}"), found, expected, tolerance);
    }
}
