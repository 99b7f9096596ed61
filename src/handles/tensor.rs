//! Tensors on the device, and moving them to and from it.

use std::marker::PhantomData;

use ndarray::ArrayD;

use super::{Engine, Runner};
use crate::error::Result;
use crate::runtime::View;
use crate::spec::{Arrays, Inputs};
use crate::tensor::{HostTensor, Layout};

/// A strided view of a device buffer. It is a handle: clones share the buffer.
///
/// Calls check it when they use it: the buffer must hold the view and have the usage `STORAGE`.
#[derive(Clone, Debug)]
pub struct Tensor<R>(pub(crate) View, PhantomData<R>);

/// Inputs on the device.
pub type Tensors<R> = Inputs<Tensor<R>>;

impl<R: Runner> Tensors<R> {
    pub(super) fn of(views: &Inputs<View>) -> Self {
        views.map(|_, view| Tensor::of(view.clone()))
    }

    pub(super) fn views(&self) -> Inputs<View> {
        self.map(|_, tensor| tensor.view())
    }
}

impl<R: Runner> Tensor<R> {
    /// Another view of the same buffer.
    #[must_use]
    pub fn with_layout(&self, layout: Layout) -> Self {
        Self::of(self.0.with_layout(layout))
    }

    /// Where the elements lie in the buffer.
    pub fn layout(&self) -> &Layout {
        self.0.layout()
    }

    pub(crate) fn of(view: View) -> Self {
        Self(view, PhantomData)
    }

    pub(super) fn view(&self) -> View {
        self.0.clone()
    }
}

impl<R: Runner> AsRef<Layout> for Tensor<R> {
    fn as_ref(&self) -> &Layout {
        self.layout()
    }
}

impl<R: Runner> From<&Tensor<R>> for Tensor<R> {
    fn from(tensor: &Tensor<R>) -> Self {
        tensor.clone()
    }
}

impl<R: Runner> Engine<R> {
    /// A tensor of zeros in a new buffer, with the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub fn allocate(&self, layout: Layout) -> Result<Tensor<R>> {
        self.0.runtime.allocate("tensor", layout).map(Tensor::of)
    }

    /// Copies an array into a new contiguous tensor of the array's element type.
    pub fn upload<'a>(&self, array: impl Into<HostTensor<'a>>) -> Result<Tensor<R>> {
        self.0.runtime.upload("tensor", &array.into()).map(Tensor::of)
    }

    /// Copies little-endian bytes as they are into a new tensor of any layout. They reach from the start
    /// of its buffer to the end of its last element.
    pub fn upload_bytes(&self, layout: Layout, bytes: &[u8]) -> Result<Tensor<R>> {
        self.0.runtime.upload_stored(layout, bytes).map(Tensor::of)
    }

    /// Fills `bytes` as [`upload_bytes`](Self::upload_bytes) takes them, and waits as
    /// [`download`](Self::download) does.
    pub async fn download_bytes(&self, tensor: &Tensor<R>, bytes: &mut [u8]) -> Result<()> {
        self.0.runtime.download_stored(&tensor.0, bytes).await
    }

    /// Copies every input to the device.
    pub fn upload_all(&self, arrays: &Arrays<'_>) -> Result<Tensors<R>> {
        Ok(Tensors::of(&self.0.upload_all(arrays)?))
    }

    /// Reads a tensor back, widened to f32, after all that has been submitted. Its buffer needs the
    /// usage `COPY_SRC`. Natively this waits for the device on the calling thread.
    ///
    /// An integer that f32 would round is refused: use [`download_integers`](Self::download_integers).
    pub async fn download(&self, tensor: &Tensor<R>) -> Result<ArrayD<f32>> {
        self.0.runtime.download(&tensor.0).await
    }

    /// As [`download`](Self::download), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn download_blocking(&self, tensor: &Tensor<R>) -> Result<ArrayD<f32>> {
        pollster::block_on(self.download(tensor))
    }

    /// As [`download`](Self::download), for the exact values of a tensor of any type of integers.
    pub async fn download_integers(&self, tensor: &Tensor<R>) -> Result<ArrayD<i64>> {
        self.0.runtime.download_integers(&tensor.0).await
    }

    /// As [`download_integers`](Self::download_integers), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn download_integers_blocking(&self, tensor: &Tensor<R>) -> Result<ArrayD<i64>> {
        pollster::block_on(self.download_integers(tensor))
    }
}
