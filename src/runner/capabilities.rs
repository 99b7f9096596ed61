//! Reads what a wgpu device can do.

use wgpu::{DeviceType, Features};

use super::wgpu;
use crate::runtime::{Capabilities, Limits, Processor, Vendor};

/// What the matrix kernels need.
pub(super) const MATRIX_FEATURES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);

pub(super) fn of(device: &wgpu::Device) -> Capabilities {
    let (info, features, limits) = (device.adapter_info(), device.features(), device.limits());
    // A browser's shaders would need a directive that wgpu's own compiler refuses.
    let has_subgroups = features.contains(Features::SUBGROUP) && !cfg!(target_family = "wasm");
    let threads =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    let subgroup_sizes = match info.backend {
        // wgpu gives a range there, but Apple's chips all have this size.
        wgpu::Backend::Metal if info.name.starts_with("Apple") => 32..=32,
        _ => info.subgroup_min_size as usize..=info.subgroup_max_size as usize,
    };
    Capabilities {
        adapter: format!("{} ({})", info.name, info.backend),
        processor: match info.device_type {
            DeviceType::Cpu => Processor::Cpu,
            DeviceType::DiscreteGpu => Processor::DiscreteGpu,
            _ => Processor::OtherGpu,
        },
        // By their PCI numbers.
        vendor: match info.vendor {
            0 => Vendor::Hidden,
            0x1002 => Vendor::Amd,
            0x10DE => Vendor::Nvidia,
            _ => Vendor::Other,
        },
        limits: Limits {
            buffer_bytes: limits.max_buffer_size,
            binding_bytes: limits.max_storage_buffer_binding_size,
            alignment: limits.min_storage_buffer_offset_alignment.into(),
            uniform_alignment: limits.min_uniform_buffer_offset_alignment as usize,
            storage_buffers: limits.max_storage_buffers_per_shader_stage as usize,
            workgroups: limits.max_compute_workgroups_per_dimension as usize,
            workgroup_threads: threads as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
        }
        .usable(),
        subgroup_sizes: has_subgroups.then_some(subgroup_sizes),
        matrix_sides: if features.contains(MATRIX_FEATURES) {
            device_sides(&info)
        } else {
            Vec::new()
        },
        has_long_words: features.contains(Features::SHADER_INT64),
        casts_across_widths: super::CASTS_ACROSS_WIDTHS,
        compiles_uniforms_in: (info.device_type, info.backend)
            == (DeviceType::Cpu, wgpu::Backend::Vulkan)
            && ["Mesa 22.", "Mesa 23."].iter().any(|old| info.driver_info.starts_with(old)),
        computes_nothing: info.backend == wgpu::Backend::Noop,
    }
}

/// The sides of the matrices that an adapter multiplies in f16 with f32 sums, largest first.
pub(super) fn matrix_sides(adapter: &wgpu::Adapter) -> Vec<usize> {
    use wgpu::CooperativeScalarType::{F16, F32};
    // At other widths lavapipe lists its matrices and then refuses them, and wgpu panics.
    let info = adapter.get_info();
    if info.device_type == DeviceType::Cpu && info.subgroup_max_size != 8 {
        return Vec::new();
    }
    let shapes = adapter.cooperative_matrix_properties();
    let has_side = |&side: &u32| {
        let mut halves = shapes.iter().filter(|shape| (shape.ab_type, shape.cr_type) == (F16, F32));
        halves.any(|shape| [shape.m_size, shape.n_size, shape.k_size] == [side; 3])
    };
    [16, 8].into_iter().filter(has_side).map(|side| side as usize).collect()
}

/// Only an adapter lists its matrices, and a shape that it lacks would compile with no error. A
/// device does not lead back to its adapter, so that is looked for again.
fn device_sides(info: &wgpu::AdapterInfo) -> Vec<usize> {
    match (info.device_type, info.backend) {
        // Lavapipe lists only the smaller side, but runs both, which lets tests reach both.
        (DeviceType::Cpu, _) => return vec![8, 16],
        (_, wgpu::Backend::Noop) => return vec![16, 8],
        _ => {}
    }
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    (descriptor.backends, descriptor.flags) = (info.backend.into(), wgpu::InstanceFlags::empty());
    // Only native back ends have matrices, and those answer at once.
    let adapters =
        pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(info.backend.into()));
    let is_same =
        |other: wgpu::AdapterInfo| (&other.name, &other.driver) == (&info.name, &info.driver);
    adapters
        .iter()
        .find(|adapter| is_same(adapter.get_info()))
        .map(matrix_sides)
        .unwrap_or_default()
}
