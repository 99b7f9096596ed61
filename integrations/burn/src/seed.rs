//! Draws dropout's seed from burn's generator, so that `Device::seed` fixes it.

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Device, Distribution, Tensor};
use wgpu_attention::Result;

use crate::sharing::{capturing, failure};

/// Only kernels can draw from that generator, so this waits for the device.
pub(crate) fn draw(device: &Device) -> Result<u64> {
    let device = device.clone().inner();
    // Nothing can be read back during a capture.
    if matches!(device.as_dispatch(), DispatchDevice::Cube(cube) if cube.client().is_capturing()) {
        return Err(capturing());
    }
    let quarters = Distribution::Uniform(0.0, f64::from(1 << 16));
    let quarters = Tensor::<1>::random([4], quarters, (&device, DType::F32));
    let quarters: Vec<f32> =
        quarters.try_into_data().map_err(failure)?.try_to_vec().map_err(failure)?;
    Ok(quarters.into_iter().fold(0, |seed, quarter| seed << 16 | u64::from(quarter as u16)))
}
