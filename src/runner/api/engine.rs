//! The engine: an application's device, with the pipelines and scratch memory that calls share.

use std::sync::Arc;

use super::{Handles, Kernel, Tiling, capabilities, wgpu};
use crate::error::Result;
use crate::ops::Context;
use crate::runtime::Runtime;

/// Runs attention on one device.
///
/// Clones are cheap and share pipelines and scratch memory. So do the copies that the `with_`
/// methods return, each with its own settings.
#[derive(Clone)]
pub struct Engine {
    pub(super) context: Context,
}

impl Engine {
    /// The default work of one slice, in multiply-adds: 2³⁴, a third of a second at 100 GFLOP/s.
    /// It is less on a GPU that may be slow, and follows the speed that [`submit`](Self::submit) finds.
    pub const DEFAULT_SLICE_BUDGET: u64 = crate::runtime::DEFAULT_SLICE_BUDGET;

    /// An engine on the application's own device. It needs WebGPU's default limits and no feature,
    /// and leaves the device's error and device-lost callbacks alone.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        let handles = Handles {
            device: device.clone(),
            queue: queue.clone(),
            pipeline_cache: None,
            staging: Default::default(),
        };
        Self {
            context: Context::new(Runtime::new(handles.into_device(), capabilities::of(device))),
        }
    }

    /// The optional features of an adapter that make the engine faster, for the application to add
    /// to those it requests. Today those are subgroups, f16 where there are tensor cores, and 64-bit
    /// integers on software drivers. None is experimental.
    pub fn helpful_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        let helpful = match adapter.get_info().device_type {
            _ if cfg!(target_family = "wasm") => wgpu::Features::empty(),
            wgpu::DeviceType::Cpu => wgpu::Features::SUBGROUP | wgpu::Features::SHADER_INT64,
            _ => wgpu::Features::SUBGROUP,
        };
        (adapter.features() & helpful)
            | (Self::matrix_features(adapter) & wgpu::Features::SHADER_F16)
    }

    /// The features that let f16 work run on the adapter's tensor cores, or none if it cannot.
    ///
    /// One of them is experimental in wgpu, so requesting it takes `ExperimentalFeatures::enabled`.
    /// The first plan that could use it then checks it on the device, and waits for that.
    pub fn matrix_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        let is_able = adapter.features().contains(capabilities::MATRIX_FEATURES)
            && !capabilities::matrix_sides(adapter).is_empty();
        if is_able { capabilities::MATRIX_FEATURES } else { wgpu::Features::empty() }
    }

    /// A copy that skips every check that the device really computed. It is for drivers that only
    /// compile, such as those that count a shader's instructions.
    #[must_use]
    pub fn trusting_device(&self) -> Self {
        self.with(|context| context.runtime.is_trusted = true)
    }

    /// A copy that plans with this kernel.
    #[must_use]
    pub fn with_kernel(&self, kernel: Kernel) -> Self {
        self.with(|context| context.kernel = kernel)
    }

    /// A copy that plans with this tiling.
    #[must_use]
    pub fn with_tiling(&self, tiling: Tiling) -> Self {
        self.with(|context| context.tiling = tiling)
    }

    /// A copy that may, or may not, choose the device's [tensor cores](Self::matrix_features) by
    /// itself. A new engine may. Turn that off on a device from a framework that requests every
    /// feature: then no shader with matrices is compiled, unless [`Tiling::Matrix`] asks for one.
    #[must_use]
    pub fn with_matrices(&self, are_allowed: bool) -> Self {
        self.with(|context| context.allows_matrices = are_allowed)
    }

    /// A copy whose [slices](super::Slices) hold at most this many multiply-adds, or one workgroup
    /// if that has more. Some GPU watchdogs end a submission after half a second.
    #[must_use]
    pub fn with_slice_budget(&self, multiply_adds: u64) -> Self {
        self.with(|context| context.runtime.slice_budget = Some(multiply_adds))
    }

    /// A copy that calls `report` with the share of work done, from 0 to 1, after each slice of
    /// [`submit`](Self::submit) and of the ndarray calls.
    #[must_use]
    pub fn with_progress(&self, report: impl Fn(f64) + Send + Sync + 'static) -> Self {
        self.with(|context| context.runtime.progress = Some(Arc::new(report)))
    }

    /// A copy that compiles through the application's pipeline cache.
    #[must_use]
    pub fn with_pipeline_cache(&self, cache: &wgpu::PipelineCache) -> Self {
        let handles = Handles {
            pipeline_cache: Some(cache.clone()),
            ..Handles::of(&self.context.runtime).clone()
        };
        self.with(|context| context.runtime.device = handles.into_device())
    }

    /// The device.
    pub fn device(&self) -> &wgpu::Device {
        &Handles::of(&self.context.runtime).device
    }

    /// The queue.
    pub fn queue(&self) -> &wgpu::Queue {
        &Handles::of(&self.context.runtime).queue
    }

    /// The number of pipelines that have been compiled. They are kept as long as the engine.
    pub fn pipeline_count(&self) -> usize {
        self.context.runtime.pipeline_count()
    }

    /// The name and the WGSL of each shader that this engine has compiled, for profilers and offline
    /// compilers. Names are unique and can serve as file names. Neither they nor the WGSL are stable.
    pub fn shaders(&self) -> Vec<(String, String)> {
        self.context.runtime.shaders()
    }

    /// The bytes of the scratch memory that calls share. It grows to the largest need so far.
    pub fn scratch_bytes(&self) -> u64 {
        self.context.runtime.scratch_bytes()
    }

    /// Frees the shared scratch memory, once the commands that use it have run.
    pub fn release_scratch(&self) {
        self.context.runtime.release_scratch();
    }

    /// The f32 operations a second of a kernel that only multiplies and adds, with a multiply-add
    /// counted as two. It takes under a second to measure.
    pub async fn peak_flops(&self) -> Result<f64> {
        self.context.runtime.peak_flops().await
    }

    /// The bytes a second that a kernel that only reads gets from the device's memory. To get past
    /// the caches, it fills a buffer of up to 1 GiB for as long as it measures.
    pub async fn peak_bandwidth(&self) -> Result<f64> {
        self.context.runtime.peak_bandwidth().await
    }

    fn with(&self, change: impl FnOnce(&mut Context)) -> Self {
        let mut context = self.context.clone();
        change(&mut context);
        Self { context }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Context { runtime, kernel, tiling, allows_matrices, .. } = &self.context;
        formatter
            .debug_struct("Engine")
            .field("runtime", runtime)
            .field("kernel", kernel)
            .field("tiling", tiling)
            .field("allows_matrices", allows_matrices)
            .finish_non_exhaustive()
    }
}
