//! Reads what a wgpu device can do.

use wgpu::{DeviceType, Features};

use super::wgpu;
use crate::runtime::{Capabilities, Limits, Processor, Vendor};

pub(super) fn of(device: &wgpu::Device) -> Capabilities {
    let (info, features, limits) = (device.adapter_info(), device.features(), device.limits());
    // A browser's shaders would need a directive that wgpu's own compiler refuses.
    let has_subgroups = features.contains(Features::SUBGROUP) && !cfg!(target_family = "wasm");
    let binding_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    let threads =
        limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
    Capabilities {
        adapter: format!("{} ({})", info.name, info.backend),
        processor: match info.device_type {
            DeviceType::Cpu => Processor::Cpu,
            DeviceType::DiscreteGpu => Processor::DiscreteGpu,
            _ => Processor::OtherGpu,
        },
        // By their PCI numbers.
        vendor: match info.vendor {
            0x1002 => Vendor::Amd,
            0x10DE => Vendor::Nvidia,
            _ => Vendor::Other,
        },
        limits: Limits {
            buffer_bytes: limits.max_buffer_size,
            // Indices of elements then fit 32 bits with room to spare.
            binding_bytes: binding_bytes.min(1 << 30),
            // Quads must stay whole.
            alignment: limits.min_storage_buffer_offset_alignment.max(16).into(),
            uniform_alignment: limits.min_uniform_buffer_offset_alignment.max(16) as usize,
            storage_buffers: limits.max_storage_buffers_per_shader_stage as usize,
            workgroups: limits.max_compute_workgroups_per_dimension.max(1) as usize,
            workgroup_threads: threads as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
        },
        subgroup_sizes: has_subgroups
            .then_some(info.subgroup_min_size as usize..=info.subgroup_max_size as usize),
        has_long_words: features.contains(Features::SHADER_INT64),
        computes_nothing: info.backend == wgpu::Backend::Noop,
    }
}
