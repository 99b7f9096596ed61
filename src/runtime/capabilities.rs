//! What a device is, and what it can do.

use std::ops::RangeInclusive;

/// The loop iterations that a thread may spend. Mesa 22 ends loops silently after 65,535 in all.
pub(crate) const LOOP_BUDGET: usize = 60_000;
/// The most numbers that are added one by one to an f32 sum. Each addition can lose 6e-8 of the
/// sum, so faint weights after a strong one would vanish from a longer one.
pub(crate) const MOST_ADDITIONS: usize = 512;

#[derive(Clone, Debug)]
pub(crate) struct Capabilities {
    /// The adapter's name and its back end.
    pub(crate) adapter: String,
    pub(crate) processor: Processor,
    pub(crate) vendor: Vendor,
    pub(crate) limits: Limits,
    /// The subgroup sizes that the driver reports, if shaders may use subgroups.
    pub(crate) subgroup_sizes: Option<RangeInclusive<usize>>,
    /// The sides of the square cooperative matrices that multiply f16 into f32 sums, best first.
    pub(crate) matrix_sides: Vec<usize>,
    /// Whether shaders may use 64-bit integers.
    pub(crate) has_long_words: bool,
    /// Whether `bitcast` turns a word into two f16.
    pub(crate) casts_across_widths: bool,
    /// Whether the driver compiles a shader anew with the uniforms of each dispatch.
    pub(crate) compiles_uniforms_in: bool,
    /// True of a back end that only checks calls.
    pub(crate) computes_nothing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    /// A software driver.
    Cpu,
    DiscreteGpu,
    /// An integrated GPU, or one that does not tell.
    OtherGpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vendor {
    Amd,
    Nvidia,
    /// As in a browser.
    Hidden,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) buffer_bytes: u64,
    pub(crate) binding_bytes: u64,
    /// A storage binding starts at a multiple of this many bytes.
    pub(crate) alignment: u64,
    pub(crate) uniform_alignment: usize,
    pub(crate) storage_buffers: usize,
    /// The most workgroups of one launch.
    pub(crate) workgroups: usize,
    pub(crate) workgroup_threads: usize,
    pub(crate) workgroup_bytes: usize,
}

impl Limits {
    /// A device's own limits, held to what the crate can use.
    pub(crate) fn usable(self) -> Self {
        Self {
            // Indices of elements then fit 32 bits with room to spare.
            binding_bytes: self.binding_bytes.min(self.buffer_bytes).min(1 << 30),
            // Quads must stay whole.
            alignment: self.alignment.max(16),
            uniform_alignment: self.uniform_alignment.max(16),
            workgroups: self.workgroups.max(1),
            ..self
        }
    }

    /// The bytes that a tensor may span, wherever it starts.
    pub(crate) fn tensor_bytes(&self) -> u64 {
        self.binding_bytes.saturating_sub(self.alignment)
    }
}
