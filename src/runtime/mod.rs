//! Runs compute shaders on some [`Device`]. It knows nothing about attention, and does not name wgpu.
//!
//! Operations make [`Commands`], which are plain data. Those become [passes](ComputePass) for a runner.

mod bandwidth;
mod buffer;
mod capabilities;
mod commands;
#[cfg(test)]
pub(crate) mod counting;
mod device;
mod disguise;
mod intact;
mod link;
mod loop_watch;
mod multiply;
mod params;
mod pass;
mod peak;
mod pipeline;
mod scratch;
mod shader;
mod slices;
mod split;
mod submit;
mod sum;
mod transfer;
mod turn;
mod view;
mod word_copy;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use buffer::Buffer;
pub(crate) use capabilities::{
    Capabilities, LOOP_BUDGET, Limits, MOST_ADDITIONS, Processor, Vendor,
};
pub(crate) use commands::{Commands, LaunchGrid, Resource};
pub(crate) use device::{
    Allocation, ComputePass, Contents, Device, Launch, Mistake, Opaque, Pending, Submission, Usage,
};
pub(crate) use intact::Intact;
pub(crate) use loop_watch::{LOOP_WATCH, LoopWatch};
pub(crate) use multiply::{Factors, product_shader};
pub(crate) use params::{Param, Params};
pub(crate) use pipeline::Pipeline;
pub(crate) use scratch::Scratch;
pub(crate) use shader::{Appendix, PLAIN_THREADS, Shader, Storage};
pub(crate) use slices::Slicer;
pub(crate) use split::{ALL_AXES, Block, Mapping, ROW_AXES, fitting_lengths, pieces};
pub(crate) use sum::Summation;
pub(crate) use turn::{Outcome, Turn};
pub(crate) use view::{Named, View, check_buffers, check_in_place};
pub(crate) use word_copy::WordCopy;

use crate::error::Result;

/// A device, with the pipelines and the scratch memory that its calls share. Clones share those too.
#[derive(Clone)]
pub(crate) struct Runtime {
    pub(crate) device: Arc<dyn Device>,
    /// The multiply-adds of a slice, if the application chose them.
    pub(crate) slice_budget: Option<u64>,
    pub(crate) progress: Option<Arc<dyn Fn(f64) + Send + Sync>>,
    pub(crate) is_cancelled: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    /// Skips every check that the device really computed.
    pub(crate) is_trusted: bool,
    shared: Arc<Shared>,
}

struct Shared {
    capabilities: Capabilities,
    pipelines: Mutex<pipeline::PipelineCache>,
    scratch: Mutex<scratch::Buffers>,
    groups: Arc<buffer::Groups>,
    /// The buffer that steps copy their words to.
    words: Mutex<Option<Buffer>>,
    marks: submit::Marks,
    intact: Arc<intact::Registry>,
    /// The multiply-adds that make a slice of a good length, or 0 until one has been timed.
    pace: AtomicU64,
    /// What has been uploaded since the queue was last made to take it.
    unflushed_bytes: AtomicU64,
}

impl Runtime {
    pub(crate) fn new(device: Arc<dyn Device>, capabilities: Capabilities) -> Self {
        let is_trusted = capabilities.computes_nothing;
        let shared = Arc::new(Shared {
            capabilities,
            pipelines: Mutex::default(),
            scratch: Mutex::default(),
            groups: Arc::default(),
            words: Mutex::default(),
            marks: submit::Marks::default(),
            intact: Arc::default(),
            pace: AtomicU64::default(),
            unflushed_bytes: AtomicU64::default(),
        });
        Self { device, slice_budget: None, progress: None, is_cancelled: None, is_trusted, shared }
    }

    /// For the crate's own checks and timings. They are short, and no part of the application's progress.
    pub(crate) fn for_own_work(&self) -> Self {
        Self { slice_budget: Some(u64::MAX), progress: None, ..self.clone() }
    }

    pub(crate) fn capabilities(&self) -> &Capabilities {
        &self.shared.capabilities
    }

    pub(crate) fn limits(&self) -> Limits {
        self.shared.capabilities.limits
    }

    /// Runs `work` at once. The future also has the device's errors, which browsers report later.
    pub(crate) fn watch<T, F: FnOnce() -> Result<T>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let mut outcome = None;
        let verdict = self.device.watch(Box::new(|| outcome = Some(work())));
        async move {
            verdict.await?;
            outcome.expect("a device runs what it watches")
        }
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Runtime")
            .field("adapter", &self.capabilities().adapter)
            .field("slice_budget", &self.slice_budget)
            .finish_non_exhaustive()
    }
}

/// The crate's locks guard caches, which stay valid if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
