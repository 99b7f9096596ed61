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
    // burn requests every feature of the adapter, so having matrices is no sign that they are wanted.
    let engine = Engine::new(&setup.device, &setup.queue).with_tiling(TILING).with_matrices(false);
    ENGINES.lock().unwrap_or_else(PoisonError::into_inner).push((device.clone(), engine));
    device
}

/// Lets later calls in f16 use the device's tensor cores, if it has any, or stops them again.
///
/// They are off at first, since wgpu's cooperative matrices are experimental, and some drivers are
/// reported to crash on them.
pub fn allow_matrices(device: &Device, are_allowed: bool) -> Result<()> {
    with_engine(device, |engine| *engine = engine.with_matrices(are_allowed))
}

/// The engine of a device from [`open`] or [`adopt`]. It has the wgpu device and queue.
pub fn engine(device: &Device) -> Result<Engine> {
    with_engine(device, |engine| engine.clone())
}

fn with_engine<T>(device: &Device, action: impl FnOnce(&mut Engine) -> T) -> Result<T> {
    let mut engines = ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    let found = engines.iter_mut().find(|(known, _)| known == device);
    found.map(|(_, engine)| action(engine)).ok_or_else(|| {
        let expected = "one from wgpu_attention_burn::open or adopt";
        Error::Value(Mismatch::new("device", expected, format!("{device:?}")))
    })
}
