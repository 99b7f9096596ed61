//! Makes calls of every kind on devices of every kind, and collects the shaders that they compile.
//!
//! The devices are wgpu's `noop` ones, which check calls and run nothing. So the catalogue is quick
//! to make, and the same on every machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pollster::block_on;
use wgpu::{DeviceType, Features};
use wgpu_attention::{Engine, Tiling};

use crate::calls;

pub(crate) struct Shader {
    /// The kind of device, a number and the template.
    pub(crate) name: String,
    pub(crate) source: String,
}

pub(crate) static SHADERS: LazyLock<Vec<Shader>> = LazyLock::new(|| {
    let (gpu, cpu, none) = (DeviceType::DiscreteGpu, DeviceType::Cpu, Features::empty());
    let matrices = Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16;
    let devices = [
        ("gpu", gpu, none, Tiling::Gpu),
        ("cpu", cpu, none, Tiling::Cpu),
        ("features", cpu, Features::SUBGROUP | Features::SHADER_INT64, Tiling::Cpu),
        ("features_gpu", gpu, Features::SUBGROUP, Tiling::Gpu),
        // The first has matrices of the side that Metal has, and the second those of other GPUs.
        ("features_8", cpu, Features::SUBGROUP | matrices, Tiling::Matrix),
        ("features_16", gpu, Features::SUBGROUP | matrices, Tiling::Matrix),
    ];
    let threads = devices.map(|(device, device_type, features, full_size)| {
        (device, std::thread::spawn(move || shaders_of(&open(device_type, features), full_size)))
    });
    let mut names = BTreeMap::new();
    for (device, thread) in threads {
        for (name, source) in thread.join().unwrap() {
            names.entry(source).or_insert(format!("{device}_{name}"));
        }
    }
    names.into_iter().map(|(source, name)| Shader { name, source }).collect()
});

fn shaders_of(engine: &Engine, full_size: Tiling) -> Vec<(String, String)> {
    if full_size == Tiling::Matrix {
        calls::on_matrices(&engine.with_tiling(full_size)).unwrap();
    } else {
        for tiling in [Tiling::Auto, full_size] {
            calls::attention(&engine.with_tiling(tiling)).unwrap();
            calls::layer_steps(&engine.with_tiling(tiling)).unwrap();
        }
        calls::backward(&engine.with_tiling(full_size)).unwrap();
        block_on(engine.peak_flops()).unwrap();
        block_on(engine.peak_bandwidth()).unwrap();
    }
    engine.shaders()
}

/// The files under a folder of the repository that have this extension.
pub(crate) fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files(path, extension) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

/// An engine on a device with WebGPU's default limits, or with the memory that matrices need.
fn open(device_type: DeviceType, required_features: Features) -> Engine {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.backends = wgpu::Backends::NOOP;
    descriptor.backend_options.noop = wgpu::NoopBackendOptions {
        device_type: Some(device_type),
        subgroup_min_size: Some(8),
        subgroup_max_size: Some(8),
        ..wgpu::NoopBackendOptions::enabled()
    };
    let adapter = block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default()));
    let mut descriptor = wgpu::DeviceDescriptor { required_features, ..Default::default() };
    if required_features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX) {
        #[expect(unsafe_code, reason = "wgpu has no other way to enable cooperative matrices")]
        // SAFETY: this back end runs nothing.
        let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
        descriptor.experimental_features = consent;
        descriptor.required_limits.max_compute_workgroup_storage_size = 32 << 10;
    }
    let (device, queue) = block_on(adapter.unwrap().request_device(&descriptor)).unwrap();
    Engine::new(&device, &queue)
}
