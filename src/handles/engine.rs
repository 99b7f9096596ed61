//! The engine: an application's device, with the pipelines and scratch memory that calls share.

use std::marker::PhantomData;
use std::sync::Arc;

use super::Runner;
use crate::error::Result;
use crate::kernels::{Kernel, Tiling};
use crate::ops::Context;

/// Runs attention on one device.
///
/// Clones are cheap and share pipelines, recent plans and scratch memory. So do the copies that the `with_`
/// methods return, each with its own settings.
#[derive(Clone)]
pub struct Engine<R>(pub(crate) Context, pub(crate) PhantomData<R>);

impl<R: Runner> Engine<R> {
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

    /// A copy that may, or may not, choose the device's tensor cores by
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

    /// A copy that asks `is_cancelled` between the slices of [`submit`](Self::submit) and of the ndarray
    /// calls. On true, the call ends with [`Error::Cancelled`](crate::Error::Cancelled), and its outputs
    /// are incomplete.
    #[must_use]
    pub fn with_cancellation(
        &self,
        is_cancelled: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        self.with(|context| context.runtime.is_cancelled = Some(Arc::new(is_cancelled)))
    }

    /// The number of pipelines that the engine holds. It keeps those of its own shaders. Of those with
    /// the application's WGSL, it keeps the ones in use and the latest 64 others.
    pub fn pipeline_count(&self) -> usize {
        self.0.runtime.pipeline_count()
    }

    /// The name and the WGSL of each shader that this engine has compiled, for profilers and offline
    /// compilers. Names are unique and can serve as file names. Neither they nor the WGSL are stable.
    pub fn shaders(&self) -> Vec<(String, String)> {
        self.0.runtime.shaders()
    }

    /// The bytes of the scratch memory that calls share. It grows to the largest need so far.
    pub fn scratch_bytes(&self) -> u64 {
        self.0.runtime.scratch_bytes()
    }

    /// Frees the shared scratch memory, once the commands that use it have run, and the plans that
    /// [`record`](Self::record) keeps.
    pub fn release_scratch(&self) {
        self.0.runtime.release_scratch();
        self.0.recent.clear();
    }

    /// The f32 operations a second of a kernel that only multiplies and adds, with a multiply-add
    /// counted as two. It takes under a second to measure.
    pub async fn peak_flops(&self) -> Result<f64> {
        self.0.runtime.peak_flops().await
    }

    /// The bytes a second that a kernel that only reads gets from the device's memory. To get past
    /// the caches, it fills a buffer of up to 1 GiB for as long as it measures.
    pub async fn peak_bandwidth(&self) -> Result<f64> {
        self.0.runtime.peak_bandwidth().await
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut Context)) -> Self {
        let mut context = self.0.clone();
        change(&mut context);
        Self(context, PhantomData)
    }
}

impl<R: Runner> std::fmt::Debug for Engine<R> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Context { runtime, kernel, tiling, allows_matrices, .. } = &self.0;
        formatter
            .debug_struct("Engine")
            .field("runtime", runtime)
            .field("kernel", kernel)
            .field("tiling", tiling)
            .field("allows_matrices", allows_matrices)
            .finish_non_exhaustive()
    }
}
