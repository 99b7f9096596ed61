//! A device that is none: it runs nothing, and counts what it is asked to do.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{
    Allocation, Buffer, Capabilities, ComputePass, Contents, Device, Launch, Limits, Mistake,
    Opaque, Pending, Pipeline, Processor, Runtime, Shader, Submission, Usage, Vendor, lock,
};
use crate::error::Result;

/// The launches of each pass that was submitted, with their shaders' labels and their workgroups.
#[derive(Default)]
pub(crate) struct Counter {
    passes: Mutex<Vec<Vec<(String, u32)>>>,
    /// Buffers and bind groups.
    created: AtomicUsize,
    /// Each bind group is a clone of this.
    group: Arc<()>,
    /// What its clock says of the coming timed passes.
    times: Mutex<VecDeque<Option<Duration>>>,
}

impl Counter {
    /// A runtime with WebGPU's default limits.
    pub(crate) fn runtime(processor: Processor) -> (Runtime, Arc<Self>) {
        Self::with(Self::capabilities(processor))
    }

    /// A runtime like that of a large NVIDIA card, with or without its tensor cores.
    pub(crate) fn large_card(has_matrices: bool) -> (Runtime, Arc<Self>) {
        let usual = Self::capabilities(Processor::DiscreteGpu);
        let limits = Limits {
            buffer_bytes: 4 << 30,
            binding_bytes: 1 << 30,
            storage_buffers: 32,
            workgroup_threads: 1024,
            workgroup_bytes: 48 << 10,
            ..usual.limits
        };
        let (subgroup_sizes, matrix_sides) =
            (Some(32..=32), Vec::from_iter(has_matrices.then_some(16)));
        Self::with(Capabilities {
            vendor: Vendor::Nvidia,
            limits,
            subgroup_sizes,
            matrix_sides,
            ..usual
        })
    }

    pub(crate) fn with(capabilities: Capabilities) -> (Runtime, Arc<Self>) {
        let counter = Arc::new(Self::default());
        (Runtime::new(counter.clone(), capabilities), counter)
    }

    pub(crate) fn capabilities(processor: Processor) -> Capabilities {
        let limits = Limits {
            buffer_bytes: 256 << 20,
            binding_bytes: 128 << 20,
            alignment: 256,
            uniform_alignment: 256,
            storage_buffers: 8,
            workgroups: 65_535,
            workgroup_threads: 256,
            workgroup_bytes: 16 << 10,
        };
        Capabilities {
            adapter: "counter".into(),
            processor,
            vendor: Vendor::Other,
            limits,
            subgroup_sizes: None,
            matrix_sides: Vec::new(),
            has_long_words: false,
            casts_across_widths: true,
            compiles_uniforms_in: false,
            computes_nothing: true,
        }
    }

    fn count(&self, pass: &ComputePass) {
        let launches = pass.launches.iter();
        lock(&self.passes).push(
            launches
                .map(|launch| match launch {
                    Launch::Own { pipeline, workgroups, .. } => {
                        (pipeline.shader.label(), *workgroups)
                    }
                    Launch::Foreign(_) => ("foreign".into(), 1),
                })
                .collect(),
        );
    }

    pub(crate) fn answer_with(&self, times: &[Option<Duration>]) {
        lock(&self.times).extend(times);
    }

    pub(crate) fn take_created(&self) -> usize {
        self.created.swap(0, Relaxed)
    }

    pub(crate) fn live_groups(&self) -> usize {
        Arc::strong_count(&self.group) - 1
    }

    pub(crate) fn take_passes(&self) -> Vec<Vec<(String, u32)>> {
        std::mem::take(&mut lock(&self.passes))
    }
}

#[derive(Debug)]
struct Size(u64);

impl Allocation for Size {
    fn size(&self) -> u64 {
        self.0
    }

    fn check_usage(&self, _: &dyn Display, _: Usage) -> Result<()> {
        Ok(())
    }

    fn is(&self, other: &dyn Allocation) -> bool {
        std::ptr::addr_eq(self, other)
    }
}

impl Device for Counter {
    fn buffer(&self, _: &str, _: Usage, contents: Contents<'_>) -> Result<Buffer> {
        self.created.fetch_add(1, Relaxed);
        Ok(Buffer::new(Size(match contents {
            Contents::Zeros(size) => size,
            Contents::Bytes(bytes) => bytes.len() as u64,
        })))
    }

    fn bind(&self, _: &Pipeline, _: &[(Buffer, Range<u64>)]) -> Result<Opaque> {
        self.created.fetch_add(1, Relaxed);
        Ok(self.group.clone())
    }

    fn takes_uploads(&self) -> bool {
        true
    }

    fn compile(&self, _: &Shader, _: &str) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(()))
    }

    fn check(&self, _: &str) -> Result<(), Mistake> {
        Ok(())
    }

    fn watch(&self, work: Box<dyn FnOnce() + '_>) -> Pending<'static, ()> {
        work();
        Box::pin(std::future::ready(Ok(())))
    }

    fn encode(&self, _: &mut dyn Any, pass: &ComputePass) -> Result<()> {
        self.count(pass);
        Ok(())
    }

    /// Like a killed command buffer, it leaves zeros and reports no error.
    fn submit<'a>(&'a self, submission: Submission<'a>) -> Pending<'a, Option<Duration>> {
        self.count(&submission.pass);
        let size: u64 = submission.copies.iter().map(|(_, bytes)| bytes.end - bytes.start).sum();
        (submission.read)(&vec![0; size as usize]);
        let time = if submission.is_timed { lock(&self.times).pop_front().flatten() } else { None };
        Box::pin(std::future::ready(Ok(time)))
    }

    fn flush(&self) -> Result<()> {
        lock(&self.passes).push(Vec::new());
        Ok(())
    }
}
