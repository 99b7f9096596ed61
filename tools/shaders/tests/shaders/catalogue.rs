//! Makes calls of every kind on devices of every kind, and collects the shaders that they compile.
//!
//! The devices are wgpu's `noop` ones, which check calls and run nothing. So the catalogue is quick
//! to make, and the same on every machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pollster::block_on;
use wgpu::DeviceType;
use wgpu_attention::{Engine, Tiling};

use crate::calls;

pub(crate) struct Shader {
    /// The kind of device, a number and the template.
    pub(crate) name: String,
    pub(crate) source: String,
}

pub(crate) static SHADERS: LazyLock<Vec<Shader>> = LazyLock::new(|| {
    let helpful = wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64;
    let devices = [
        ("gpu", DeviceType::DiscreteGpu, wgpu::Features::empty(), Tiling::Gpu),
        ("cpu", DeviceType::Cpu, wgpu::Features::empty(), Tiling::Cpu),
        ("features", DeviceType::Cpu, helpful, Tiling::Cpu),
    ];
    let mut names = BTreeMap::new();
    for (device, device_type, features, full_size) in devices {
        let engine = open(device_type, features);
        for tiling in [Tiling::Auto, full_size] {
            calls::attention(&engine.with_tiling(tiling)).unwrap();
            calls::layer_steps(&engine.with_tiling(tiling)).unwrap();
        }
        block_on(engine.peak_flops()).unwrap();
        for (name, source) in engine.shaders() {
            names.entry(source).or_insert(format!("{device}_{name}"));
        }
    }
    names.into_iter().map(|(source, name)| Shader { name, source }).collect()
});

/// The files under a folder of the repository that have this extension.
pub(crate) fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files(path, extension) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// An engine on a device with WebGPU's default limits.
fn open(device_type: DeviceType, required_features: wgpu::Features) -> Engine {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.backends = wgpu::Backends::NOOP;
    descriptor.backend_options.noop = wgpu::NoopBackendOptions {
        device_type: Some(device_type),
        subgroup_min_size: Some(8),
        subgroup_max_size: Some(8),
        ..wgpu::NoopBackendOptions::enabled()
    };
    let adapter = block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default()));
    let descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    let (device, queue) = block_on(adapter.unwrap().request_device(&descriptor)).unwrap();
    Engine::new(&device, &queue)
}
