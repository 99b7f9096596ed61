//! Reads what a page's device can do.

use web_sys::GpuDevice;

use crate::runtime::{Capabilities, Limits, Processor, Vendor};

pub(super) fn of(device: &GpuDevice) -> Capabilities {
    let (info, limits) = (device.adapter_info(), device.limits());
    let (vendor, architecture) = (info.vendor(), info.architecture());
    let is_software =
        info.is_fallback_adapter() || ["swiftshader", "software", "warp"].contains(&&*architecture);
    let threads =
        limits.max_compute_invocations_per_workgroup().min(limits.max_compute_workgroup_size_x());
    let subgroup_sizes = || info.subgroup_min_size() as usize..=info.subgroup_max_size() as usize;
    Capabilities {
        adapter: format!("{vendor} {architecture} (webgpu)"),
        processor: if is_software { Processor::Cpu } else { Processor::OtherGpu },
        vendor: match &*vendor {
            "" => Vendor::Hidden,
            "amd" => Vendor::Amd,
            "nvidia" => Vendor::Nvidia,
            _ => Vendor::Other,
        },
        limits: Limits {
            buffer_bytes: limits.max_buffer_size() as u64,
            binding_bytes: limits.max_storage_buffer_binding_size() as u64,
            alignment: limits.min_storage_buffer_offset_alignment().into(),
            uniform_alignment: limits.min_uniform_buffer_offset_alignment() as usize,
            storage_buffers: limits.max_storage_buffers_per_shader_stage() as usize,
            workgroups: limits.max_compute_workgroups_per_dimension() as usize,
            workgroup_threads: threads as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size() as usize,
        }
        .usable(),
        subgroup_sizes: device.features().has("subgroups").then(subgroup_sizes),
        matrix_sides: Vec::new(),
        has_long_words: false,
        casts_across_widths: false,
        compiles_uniforms_in: false,
        computes_nothing: false,
    }
}
