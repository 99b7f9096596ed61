//! Tensors on the device, and moving them to and from it.

use ndarray::ArrayD;

use super::{Engine, buffer_of, handle, wgpu};
use crate::error::Result;
use crate::runtime::View;
use crate::spec::{Arrays, Inputs};
use crate::tensor::{Element, HostTensor, Layout};

/// A strided view of a device buffer. It is a handle: clones share the buffer.
///
/// Calls check it when they use it: the buffer must hold the view and have the usage `STORAGE`.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub(super) view: View,
}

/// Inputs on the device.
pub type Tensors = Inputs<Tensor>;

impl Tensor {
    /// A view of the application's buffer.
    pub fn new(buffer: &wgpu::Buffer, layout: Layout) -> Self {
        Self::of(View::new(handle(buffer.clone()), layout))
    }

    /// Another view of the same buffer.
    #[must_use]
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self::of(self.view.with_layout(layout))
    }

    /// The buffer.
    pub fn buffer(&self) -> &wgpu::Buffer {
        buffer_of(self.view.buffer())
    }

    /// Where the elements lie in the buffer.
    pub fn layout(&self) -> &Layout {
        self.view.layout()
    }

    pub(super) fn of(view: View) -> Self {
        Self { view }
    }

    pub(super) fn view(&self) -> View {
        self.view.clone()
    }
}

impl AsRef<Layout> for Tensor {
    fn as_ref(&self) -> &Layout {
        self.layout()
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone()
    }
}

impl Engine {
    /// A tensor of zeros in a new buffer, with the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub fn allocate(&self, layout: Layout) -> Result<Tensor> {
        self.context.runtime.allocate("tensor", layout).map(Tensor::of)
    }

    /// Copies an array into a new contiguous tensor of the array's element type.
    pub fn upload<'a>(&self, array: impl Into<HostTensor<'a>>) -> Result<Tensor> {
        self.context.runtime.upload("tensor", &array.into()).map(Tensor::of)
    }

    /// Copies integers, such as token ids or page numbers, into a new `U32` tensor of one axis.
    pub fn upload_ids(&self, ids: &[u32]) -> Result<Tensor> {
        let layout = Layout::new(Element::U32, [ids.len()]);
        self.context
            .runtime
            .upload_bytes("tensor", layout, bytemuck::cast_slice(ids))
            .map(Tensor::of)
    }

    /// Copies every input to the device.
    pub fn upload_all(&self, arrays: &Arrays<'_>) -> Result<Tensors> {
        Ok(self.context.upload_all(arrays)?.map(|_, view| Tensor::of(view.clone())))
    }

    /// Reads a tensor back, widened to f32, after all that has been submitted. Its buffer needs the
    /// usage `COPY_SRC`. Natively this waits for the device on the calling thread.
    ///
    /// An integer that f32 would round is refused: use [`download_integers`](Self::download_integers).
    pub async fn download(&self, tensor: &Tensor) -> Result<ArrayD<f32>> {
        self.context.runtime.download(&tensor.view).await
    }

    /// As [`download`](Self::download), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn download_blocking(&self, tensor: &Tensor) -> Result<ArrayD<f32>> {
        pollster::block_on(self.download(tensor))
    }

    /// As [`download`](Self::download), for the exact values of a tensor of any type of integers.
    pub async fn download_integers(&self, tensor: &Tensor) -> Result<ArrayD<i64>> {
        self.context.runtime.download_integers(&tensor.view).await
    }

    /// As [`download_integers`](Self::download_integers), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn download_integers_blocking(&self, tensor: &Tensor) -> Result<ArrayD<i64>> {
        pollster::block_on(self.download_integers(tensor))
    }

    /// As [`download`](Self::download), for the exact integers of a `U32` tensor, in row-major order.
    pub async fn download_ids(&self, tensor: &Tensor) -> Result<Vec<u32>> {
        self.context.runtime.download_ids(&tensor.view).await
    }

    /// As [`download_ids`](Self::download_ids), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn download_ids_blocking(&self, tensor: &Tensor) -> Result<Vec<u32>> {
        pollster::block_on(self.download_ids(tensor))
    }
}
