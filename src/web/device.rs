//! The crate's `Device` on a page's device, and that device's errors.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use send_wrapper::SendWrapper;
use web_sys::GpuDevice;
use web_sys::GpuErrorFilter::{Internal, OutOfMemory, Validation};

use super::buffers::MadeBuffers;
use super::compile::WebPipeline;
use super::failed;
use super::functions::Checks;
use super::staging::Staging;
use crate::error::{Error, Result};
use crate::runtime::{
    Buffer, ComputePass, Contents, Device, Mistake, Opaque, Pending, Pipeline, Runtime, Shader,
    Submission, Usage,
};

pub(super) struct Connection {
    pub(super) device: GpuDevice,
    pub(super) buffers: Rc<MadeBuffers>,
    pub(super) staging: Rc<Staging>,
    /// Pipelines that may still be compiling.
    pub(super) unfinished: RefCell<Vec<WebPipeline>>,
    pub(super) checks: RefCell<Checks>,
}

impl Connection {
    pub(super) fn new(device: &GpuDevice) -> Self {
        let (buffers, staging, unfinished, checks) = Default::default();
        Self { device: device.clone(), buffers, staging, unfinished, checks }
    }

    pub(super) fn of(runtime: &Runtime) -> &Self {
        super::own(&*runtime.device as &dyn Any)
    }

    /// Runs `work` in error scopes, which are closed before the page runs again. The future has their
    /// first error.
    pub(super) fn scoped<T>(&self, work: impl FnOnce() -> T) -> (T, Pending<'static, ()>) {
        // Running out of memory is reported first, since it causes errors of the other kinds.
        let filters = [Validation, Internal, OutOfMemory];
        filters.into_iter().for_each(|filter| self.device.push_error_scope(filter));
        let result = work();
        let verdicts = filters.map(|_| self.device.pop_error_scope());
        let verdict = async move {
            for verdict in verdicts {
                if let Some(error) = verdict.await.map_err(failed)?.into_option() {
                    return Err(Error::Device(error.message()));
                }
            }
            Ok(())
        };
        (result, Box::pin(SendWrapper::new(verdict)))
    }
}

impl Device for SendWrapper<Connection> {
    fn buffer(&self, label: &str, usage: Usage, contents: Contents<'_>) -> Result<Buffer> {
        self.buffers.make(&self.device, label, usage, contents)
    }

    fn compile(&self, shader: &Shader, source: &str) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(SendWrapper::new(Connection::compile(self, shader, source)?)))
    }

    fn bind(&self, pipeline: &Pipeline, bindings: &[(Buffer, Range<u64>)]) -> Result<Opaque> {
        Ok(Arc::new(SendWrapper::new(Connection::bind(self, pipeline, bindings))))
    }

    fn takes_uploads(&self) -> bool {
        true
    }

    fn check(&self, source: &str) -> Result<(), Mistake> {
        self.checks.borrow_mut().ask(source)
    }

    fn watch(&self, work: Box<dyn FnOnce() + '_>) -> Pending<'static, ()> {
        self.scoped(work).1
    }

    fn encode(&self, encoder: &mut dyn Any, pass: &ComputePass) -> Result<()> {
        let encoder = encoder.downcast_ref().expect("a recording takes only its runner's encoders");
        Connection::encode(self, encoder, pass)
    }

    /// Browsers round their timestamps, so it leaves timing to the wall clock.
    fn submit<'a>(&'a self, submission: Submission<'a>) -> Pending<'a, Option<Duration>> {
        Box::pin(SendWrapper::new(async {
            Connection::submit(self, submission).await.map(|()| None)
        }))
    }

    /// A browser starts its uploads by itself.
    fn flush(&self) -> Result<()> {
        Ok(())
    }
}
