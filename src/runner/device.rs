//! The crate's `Device` on a wgpu device: its buffers, and its errors.

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use wgpu::BufferUsages;

use super::staging::Staging;
use super::{Portable, wgpu};
use crate::error::{Error, Result};
use crate::runtime::{
    Allocation, Buffer, ComputePass, Contents, Device, Opaque, Pending, Pipeline, Runtime, Shader,
    Submission, Usage,
};

pub(super) struct OwnDevice(Portable<Connection>);

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) pipeline_cache: Option<wgpu::PipelineCache>,
    pub(super) staging: Staging,
}

#[derive(Debug)]
struct OwnBuffer(Portable<wgpu::Buffer>);

pub(super) fn handle(buffer: wgpu::Buffer) -> Buffer {
    Buffer::new(OwnBuffer(Portable::new(buffer)))
}

pub(super) fn buffer_of(buffer: &Buffer) -> &wgpu::Buffer {
    &own::<OwnBuffer>(buffer.allocation()).0
}

/// The public types differ for each version of wgpu, so a runner meets only what it has made.
pub(super) fn own<T: Any>(handle: &dyn Any) -> &T {
    handle.downcast_ref().expect("a handle stays with its version of wgpu")
}

impl Allocation for OwnBuffer {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn check_usage(&self, name: &dyn Display, usage: Usage) -> Result<()> {
        let needed = match usage {
            Usage::Storage => BufferUsages::STORAGE,
            Usage::Words => BufferUsages::UNIFORM,
            Usage::Download => BufferUsages::COPY_SRC,
        };
        if !self.0.usage().contains(needed) {
            return Err(Error::buffer(
                name,
                format!("the usage {needed:?}"),
                format!("{:?}", self.0.usage()),
            ));
        }
        Ok(())
    }

    fn is(&self, other: &dyn Allocation) -> bool {
        *self.0 == *own::<Self>(other).0
    }
}

impl Connection {
    pub(super) fn of(runtime: &Runtime) -> &Self {
        &own::<OwnDevice>(&*runtime.device).0
    }

    pub(super) fn into_device(self) -> Arc<dyn Device> {
        Arc::new(OwnDevice(Portable::new(self)))
    }

    /// wgpu panics on an error that no scope catches.
    fn open_scopes(&self) -> [wgpu::ErrorScopeGuard; 3] {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter))
    }

    /// Runs `work` at once. The future also has the device's errors, which browsers report later.
    pub(super) fn watch<T, F: FnOnce() -> Result<T>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let scopes = self.open_scopes();
        let (outcome, verdict) = (work(), verdict(scopes));
        async move { verdict.await.and(outcome) }
    }

    /// Runs `work`, and returns the device's errors where they are known at once. In a browser they
    /// go to the enclosing scope or to the application's handler.
    pub(super) fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        #[cfg(target_family = "wasm")]
        return work();
        // Natively a scope's verdict is ready when it is popped, so this never waits.
        #[cfg(not(target_family = "wasm"))]
        pollster::block_on(self.watch(work))
    }

    pub(super) fn buffer(
        &self,
        label: &str,
        usage: BufferUsages,
        contents: Contents<'_>,
    ) -> Result<wgpu::Buffer> {
        let (size, mapped_at_creation) = match contents {
            Contents::Zeros(size) => (size, false),
            Contents::Bytes(bytes) => (bytes.len() as u64, true),
        };
        let descriptor =
            wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation };
        let buffer = self.guard(|| Ok(self.device.create_buffer(&descriptor)))?;
        if let Contents::Bytes(bytes) = contents {
            self.guard(|| {
                buffer.get_mapped_range_mut(..).map_err(lost)?.copy_from_slice(bytes);
                buffer.unmap();
                Ok(())
            })?;
        }
        Ok(buffer)
    }
}

impl Device for OwnDevice {
    fn buffer(&self, label: &str, usage: Usage, contents: Contents<'_>) -> Result<Buffer> {
        let usage = match usage {
            Usage::Words => BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST,
            _ => BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        };
        self.0.buffer(label, usage, contents).map(handle)
    }

    fn compile(&self, shader: &Shader, source: &str) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(Portable::new(self.0.guard(|| Ok(self.0.compile(shader, source)))?)))
    }

    fn bind(&self, pipeline: &Pipeline, bindings: &[(Buffer, Range<u64>)]) -> Result<Opaque> {
        Ok(Arc::new(Portable::new(self.0.guard(|| Ok(self.0.bind(pipeline, bindings)))?)))
    }

    fn takes_uploads(&self) -> bool {
        self.0.staging.has_room()
    }

    fn check(&self, source: &str) -> Result<(), crate::runtime::Mistake> {
        super::compile::check(source)
    }

    fn watch(&self, work: Box<dyn FnOnce() + '_>) -> Pending<'static, ()> {
        let scopes = self.0.open_scopes();
        work();
        pending(verdict(scopes))
    }

    fn encode(&self, encoder: &mut dyn Any, pass: &ComputePass) -> Result<()> {
        let encoder = encoder.downcast_mut().expect("a recording takes only its runner's encoders");
        self.0.encode(encoder, pass, None)
    }

    fn submit<'a>(&'a self, submission: Submission<'a>) -> Pending<'a, Option<Duration>> {
        pending(self.0.submit(submission))
    }

    fn flush(&self) -> Result<()> {
        self.0.guard(|| Ok(self.0.queue.submit([]))).map(drop)
    }
}

/// Closes the scopes at once. The future has their first error.
fn verdict(
    [validation, internal, memory]: [wgpu::ErrorScopeGuard; 3],
) -> impl Future<Output = Result<()>> {
    // Running out of memory comes first, since it causes errors of the other kinds.
    let verdicts = [memory, internal, validation].map(wgpu::ErrorScopeGuard::pop);
    async move {
        for verdict in verdicts {
            if let Some(error) = verdict.await {
                return Err(Error::Device(error.to_string()));
            }
        }
        Ok(())
    }
}

fn pending<'a, T>(
    future: impl Future<Output = Result<T>> + wgpu::WasmNotSend + 'a,
) -> Pending<'a, T> {
    #[cfg(target_family = "wasm")]
    let future = Portable::new(future);
    Box::pin(future)
}

pub(super) fn lost(cause: impl Display) -> Error {
    Error::Device(format!("it was lost or is out of memory ({cause})"))
}
