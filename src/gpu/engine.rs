//! The engine: an application's device, with the pipelines and scratch memory that calls share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::pipeline::Pipelines;
use super::scratch::ScratchBuffers;
use super::wgpu;
use crate::plan::{Limits, Target};

/// Which implementation runs a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kernel {
    /// Fused, unless weights are asked for.
    #[default]
    Auto,
    /// A block-sparse kernel with an online softmax. It stores no scores, and visits only the
    /// blocks that the pattern names.
    Fused,
    /// Four passes over a stored score matrix. It visits every pair, and can return the weights.
    Staged,
}

/// The kind of processor that tiles are shaped for. Either gives right results on any device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tiling {
    /// By the adapter's type. Small problems get small tiles, which compile quickly.
    #[default]
    Auto,
    /// Full-size tiles for GPUs.
    Gpu,
    /// Full-size tiles for software drivers such as lavapipe.
    Cpu,
}

/// Runs attention on one device.
///
/// Clones are cheap and share pipelines and scratch memory. So do the copies that the `with_`
/// methods return, each with its own settings.
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    pub(crate) kernel: Kernel,
    pub(crate) tiling: Tiling,
    pub(crate) slice_budget: u64,
    pub(super) progress: Option<Arc<dyn Fn(f64) + Send + Sync>>,
    pub(super) pipeline_cache: Option<wgpu::PipelineCache>,
}

struct Shared {
    device: wgpu::Device,
    queue: wgpu::Queue,
    limits: wgpu::Limits,
    is_software: bool,
    has_shuffles: bool,
    has_long_words: bool,
    pipelines: Mutex<Pipelines>,
    scratch: Mutex<ScratchBuffers>,
}

impl Engine {
    /// The default work of one slice, in multiply-adds: 2³⁴, a third of a second at 100 GFLOP/s.
    pub const DEFAULT_SLICE_BUDGET: u64 = 1 << 34;

    /// An engine on the application's own device. It needs WebGPU's default limits and no feature,
    /// and leaves the device's error and device-lost callbacks alone.
    #[cfg_attr(
        target_family = "wasm",
        expect(clippy::arc_with_non_send_sync, reason = "it is Send and Sync natively")
    )]
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let info = device.adapter_info();
        let shared = Shared {
            device: device.clone(),
            queue: queue.clone(),
            limits: device.limits(),
            is_software: info.device_type == wgpu::DeviceType::Cpu,
            has_shuffles: device.features().contains(wgpu::Features::SUBGROUP)
                && (info.subgroup_min_size, info.subgroup_max_size) == (8, 8),
            has_long_words: device.features().contains(wgpu::Features::SHADER_INT64),
            pipelines: Mutex::default(),
            scratch: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            kernel: Kernel::Auto,
            tiling: Tiling::Auto,
            slice_budget: Self::DEFAULT_SLICE_BUDGET,
            progress: None,
            pipeline_cache: None,
        }
    }

    /// The optional features of an adapter that make the engine faster, for the application to add
    /// to those it requests. Today those are subgroups and 64-bit integers, on software drivers.
    pub fn helpful_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        match adapter.get_info().device_type {
            wgpu::DeviceType::Cpu => {
                adapter.features() & (wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64)
            }
            _ => wgpu::Features::empty(),
        }
    }

    /// A copy that plans with this kernel.
    #[must_use]
    pub fn with_kernel(&self, kernel: Kernel) -> Self {
        Self { kernel, ..self.clone() }
    }

    /// A copy that plans with this tiling.
    #[must_use]
    pub fn with_tiling(&self, tiling: Tiling) -> Self {
        Self { tiling, ..self.clone() }
    }

    /// A copy whose [slices](super::Slices) hold at most this many multiply-adds, or one workgroup
    /// if that has more. GPU watchdogs end submissions that take more than about two seconds.
    #[must_use]
    pub fn with_slice_budget(&self, multiply_adds: u64) -> Self {
        Self { slice_budget: multiply_adds, ..self.clone() }
    }

    /// A copy that calls `report` with the share of work done, from 0 to 1, after each slice of
    /// [`submit`](Self::submit) and of the ndarray calls.
    #[must_use]
    pub fn with_progress(&self, report: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(report)), ..self.clone() }
    }

    /// A copy that compiles through the application's pipeline cache.
    #[must_use]
    pub fn with_pipeline_cache(&self, cache: &wgpu::PipelineCache) -> Self {
        Self { pipeline_cache: Some(cache.clone()), ..self.clone() }
    }

    /// The device.
    pub fn device(&self) -> &wgpu::Device {
        &self.shared.device
    }

    /// The queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.shared.queue
    }

    /// The number of pipelines that have been compiled. They are kept as long as the engine.
    pub fn pipeline_count(&self) -> usize {
        self.pipelines().len()
    }

    /// The bytes of the scratch memory that calls share. It grows to the largest need so far.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch().bytes()
    }

    /// Frees the shared scratch memory, once the commands that use it have run.
    pub fn release_scratch(&self) {
        *self.scratch() = ScratchBuffers::default();
    }

    pub(super) fn pipelines(&self) -> MutexGuard<'_, Pipelines> {
        lock(&self.shared.pipelines)
    }

    pub(super) fn scratch(&self) -> MutexGuard<'_, ScratchBuffers> {
        lock(&self.shared.scratch)
    }

    pub(crate) fn device_limits(&self) -> &wgpu::Limits {
        &self.shared.limits
    }

    pub(crate) fn limits(&self) -> Limits {
        let limits = self.device_limits();
        let binding = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        Limits {
            // Indices of elements then fit 32 bits with room to spare.
            binding_bytes: binding.min(1 << 30),
            // Quads must stay whole.
            alignment: u64::from(limits.min_storage_buffer_offset_alignment).max(16),
            task_steps: usize::MAX,
        }
    }

    pub(crate) fn target(&self) -> Target {
        match (self.tiling, self.shared.is_software) {
            (Tiling::Gpu, _) | (Tiling::Auto, false) => Target::Gpu,
            (Tiling::Cpu, _) | (Tiling::Auto, true) => {
                Target::Cpu { shuffles: self.shared.has_shuffles }
            }
        }
    }

    /// Whether shaders load 64 bits at a time, which only software drivers gain from.
    pub(super) fn has_long_words(&self) -> bool {
        self.shared.has_long_words && self.target() != Target::Gpu
    }

    /// Whether the work, a product of `lengths`, is too little to repay compiling large tiles.
    pub(crate) fn is_small(&self, lengths: &[usize], most: usize) -> bool {
        self.tiling == Tiling::Auto
            && lengths.iter().copied().fold(1, usize::saturating_mul) <= most
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Engine")
            .field("kernel", &self.kernel)
            .field("tiling", &self.tiling)
            .field("slice_budget", &self.slice_budget)
            .finish_non_exhaustive()
    }
}

/// The locks guard caches, which stay valid if a holder panics.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
