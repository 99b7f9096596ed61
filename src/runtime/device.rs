//! All that the crate asks of a device. A runner provides it, for one version of wgpu or for a page.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::shader::Shader;
use super::{Buffer, Pipeline};
use crate::error::Result;

pub(crate) type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// Something of the runner's own, which only it can look into.
pub(crate) type Opaque = Arc<dyn Any + Send + Sync>;

pub(crate) trait Device: Any + Send + Sync {
    fn buffer(&self, label: &str, usage: Usage, contents: Contents<'_>) -> Result<Buffer>;

    /// Makes the runner's own pipeline. Binding 0 is the uniform `params`, and the shader's follow.
    fn compile(&self, shader: &Shader, source: &str) -> Result<Box<dyn Any + Send + Sync>>;

    /// Makes the runner's own bind group.
    fn bind(&self, pipeline: &Pipeline, bindings: &[(Buffer, Range<u64>)]) -> Result<Opaque>;

    /// Whether one more pass may have an [`upload`](ComputePass::upload).
    fn takes_uploads(&self) -> bool;

    /// Checks WGSL on the host, as for a device with no optional feature.
    fn check(&self, source: &str) -> Result<(), Mistake>;

    /// Runs `work` at once, and returns the errors that the device met meanwhile.
    fn watch(&self, work: Box<dyn FnOnce() + '_>) -> Pending<'static, ()>;

    /// Adds a pass to the application's encoder, which is of the runner's own type. On an error it has
    /// added nothing.
    fn encode(&self, encoder: &mut dyn Any, pass: &ComputePass) -> Result<()>;

    /// Waits for the work. Returns the pass's time, if that was asked for and the device gave one.
    fn submit<'a>(&'a self, submission: Submission<'a>) -> Pending<'a, Option<Duration>>;

    /// Starts the uploads so far, without waiting for them.
    fn flush(&self) -> Result<()>;
}

/// What is wrong with some WGSL.
#[derive(Clone)]
pub(crate) struct Mistake {
    /// Counted from 1.
    pub(crate) line: Option<usize>,
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Usage {
    Storage,
    /// For a pass's parameters and inline tables.
    Words,
    /// The source of a copy to the host.
    Download,
}

pub(crate) enum Contents<'a> {
    Zeros(u64),
    Bytes(&'a [u8]),
}

/// A runner's own buffer.
pub(crate) trait Allocation: Any + Debug + Send + Sync {
    fn size(&self) -> u64;

    fn check_usage(&self, name: &dyn Display, usage: Usage) -> Result<()>;

    fn is(&self, other: &dyn Allocation) -> bool;
}

/// One compute pass, with all its buffers found.
#[derive(Debug, Default)]
pub(crate) struct ComputePass {
    /// Bytes that are copied to the start of a buffer first, by the same encoder.
    pub(crate) upload: Option<(Buffer, Vec<u8>)>,
    pub(crate) launches: Vec<Launch>,
}

impl ComputePass {
    /// Larger words are those of long prompts, which are rare.
    pub(crate) const MOST_UPLOAD_BYTES: u64 = 8 << 20;
}

/// A dispatch, or as much of one as a slice and the device's grid limit allow.
#[derive(Debug)]
pub(crate) enum Launch {
    Own {
        pipeline: Pipeline,
        group: Opaque,
        workgroups: u32,
    },
    /// A whole dispatch of the application's.
    Foreign(Opaque),
}

/// A pass, and then copies to the host.
pub(crate) struct Submission<'a> {
    pub(crate) pass: ComputePass,
    pub(crate) is_timed: bool,
    /// Whether work that never ends reads as zeros, as it must on a driver that only compiles.
    pub(crate) is_trusted: bool,
    pub(crate) copies: Vec<(Buffer, Range<u64>)>,
    /// Gets the bytes of all the copies, end to end.
    pub(crate) read: &'a mut (dyn FnMut(&[u8]) + Send),
}
