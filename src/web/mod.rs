//! The runner on a page's own `GPUDevice`, through `web-sys` and with no wgpu.
//!
//! The JavaScript package is built on it. It needs `--cfg=web_sys_unstable_apis`, and may change
//! whenever those bindings do.

mod buffers;
mod capabilities;
mod compile;
mod device;
mod encode;
mod functions;
mod staging;

use std::marker::PhantomData;
use std::sync::Arc;

use device::Connection;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{GpuBuffer, GpuCommandEncoder, GpuDevice};

use crate::error::{Error, Result};
use crate::handles::{Engine, Runner, Tensor};
use crate::ops::Context;
use crate::runtime::{Runtime, View};
use crate::tensor::Layout;

/// The [runner](Runner) on a browser's WebGPU.
#[derive(Clone, Copy, Debug)]
pub enum Web {}

impl Runner for Web {
    type Encoder = GpuCommandEncoder;
}

impl Engine<Web> {
    /// An engine on the page's device. It leaves the device's handlers and error scopes alone.
    pub fn on_device(device: &GpuDevice) -> Self {
        let connection = Arc::new(send_wrapper::SendWrapper::new(Connection::new(device)));
        Self(Context::new(Runtime::new(connection, capabilities::of(device))), PhantomData)
    }

    /// Runs `work`, which plans or allocates, and waits until the browser has compiled its shaders on
    /// another thread. The device's errors come back here.
    ///
    /// The caller's own WGSL can only be planned so. The browser checks it first, for which `work` may
    /// run several times.
    pub async fn prepare<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let (runtime, mut checks) = (&self.0.runtime, functions::Checks::default());
        let connection = Connection::of(runtime);
        loop {
            let watched = connection.with_checks(&mut checks, || runtime.watch(&mut work));
            let (compiling, outcome) = (connection.compiling(), watched.await);
            if !checks.answer(connection).await? {
                compiling.await;
                return outcome;
            }
        }
    }

    /// Destroys the engine's buffers whose last handle `release` drops. Dropping alone leaves them to
    /// the garbage collector, since commands that have not been submitted may need them.
    pub fn destroying(&self, release: impl FnOnce()) {
        Connection::of(&self.0.runtime).buffers.destroying(release);
    }

    /// Destroys every buffer that the engine has made and still holds.
    pub fn destroy(&self) {
        let connection = Connection::of(&self.0.runtime);
        connection.buffers.destroy_all();
        connection.staging.destroy();
    }
}

impl Tensor<Web> {
    /// A view of the page's buffer.
    pub fn in_buffer(buffer: &GpuBuffer, layout: Layout) -> Self {
        Self::of(View::new(buffers::borrowed(buffer), layout))
    }

    /// The buffer.
    pub fn gpu_buffer(&self) -> &GpuBuffer {
        buffers::gpu_buffer(self.0.buffer())
    }
}

/// For what a call of WebGPU has thrown or rejected with.
fn failed(thrown: JsValue) -> Error {
    let cause = String::from(thrown.unchecked_ref::<js_sys::Object>().to_string());
    Error::Device(format!("it was lost or is out of memory ({cause})"))
}

/// The crate is `Send` everywhere. A browser's objects are not, but stay on one thread.
fn own<T: 'static>(handle: &dyn std::any::Any) -> &T {
    handle.downcast_ref::<send_wrapper::SendWrapper<T>>().expect("a handle stays with its runner")
}
