//! Pairs each of burn's devices with an engine on the same wgpu device and queue.
//!
//! burn gives out its wgpu handles only while it opens a device, and never closes one. So devices
//! are opened here, and their engines last as long as the process.

use std::sync::{Mutex, PoisonError};

use burn::tensor::Device;
use burn::tensor::wgpu::{WgpuInitError, WgpuOptions, WgpuSetup};
use wgpu_attention::wgpu30::Engine;
use wgpu_attention::{Error, Mismatch, Result, Tiling};

const TILING: Tiling = if cfg!(feature = "gpu-tiling") { Tiling::Gpu } else { Tiling::Auto };

static ENGINES: Mutex<Vec<(Device, Engine)>> = Mutex::new(Vec::new());

/// Opens a burn device whose tensors attention can use, in place of `options.init()`.
///
/// Call it once, before any tensor is made on that device, and clone the result.
pub fn open(options: WgpuOptions) -> Result<Device, WgpuInitError> {
    let (device, setup) = options.init_with_setup()?;
    Ok(paired(device, &setup))
}

/// As [`open`], on a wgpu device that the application already has.
pub fn adopt(setup: WgpuSetup) -> Result<Device, WgpuInitError> {
    let device = Device::wgpu_options().setup(setup.clone()).init()?;
    Ok(paired(device, &setup))
}

fn paired(device: Device, setup: &WgpuSetup) -> Device {
    let engine = Engine::new(&setup.device, &setup.queue).with_tiling(TILING);
    ENGINES.lock().unwrap_or_else(PoisonError::into_inner).push((device.clone(), engine));
    device
}

/// The engine of a device from [`open`] or [`adopt`]. It has the wgpu device and queue.
pub fn engine(device: &Device) -> Result<Engine> {
    let engines = ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    let found = engines.iter().find(|(known, _)| known == device);
    found.map(|(_, engine)| engine.clone()).ok_or_else(|| {
        let expected = "one from wgpu_attention_burn::open or adopt";
        Error::Value(Mismatch::new("device", expected, format!("{device:?}")))
    })
}
