//! Shows burn's tensors to the engine where they lie, and keeps the two sides' work in order.

use std::any::Any;
use std::fmt::Display;

use burn::backend::Shape;
use burn::backend::wgpu::{AutoCompiler, CubeTensor};
use burn::tensor::DType;
use cubecl_wgpu::WgpuServer;
use wgpu_attention::wgpu30::{Engine, Recording, Tensor};
use wgpu_attention::{Element, Error, Layout, Mismatch, Result};

/// The tensors of one pass. burn neither reuses nor moves their memory while this exists.
#[derive(Debug, Default)]
pub(crate) struct Loan {
    /// burn does not export the type of these guards.
    guards: Vec<Box<dyn Any + Send>>,
}

impl Loan {
    /// Also submits the work that burn has queued on this thread, and on the one that made the
    /// tensor. That work may write the tensor, or still use the memory that an output was given.
    pub(crate) fn view(&mut self, name: impl Display, tensor: &CubeTensor) -> Result<Tensor> {
        let layout = layout(name, tensor)?;
        let client = &tensor.client;
        if client.is_capturing() {
            return Err(capturing());
        }
        let guard = client.get_resource::<WgpuServer<AutoCompiler>>(tensor.handle.clone());
        let guard = guard.map_err(failure)?;
        client.flush().map_err(failure)?;

        let resource = guard.resource();
        let offset = resource.offset as usize / layout.element().size();
        let view = Tensor::new(&resource.buffer, layout.with_offset(offset));
        self.guards.push(Box::new(guard));
        Ok(view)
    }

    /// Does not wait. burn's later work goes to the same queue, and so runs after this.
    pub(crate) fn submit(&self, engine: &Engine, recording: &Recording) -> Result<()> {
        let mut slices = recording.slices()?;
        while !slices.is_done() {
            let mut encoder = engine.device().create_command_encoder(&Default::default());
            slices.encode_next(&mut encoder)?;
            engine.queue().submit([encoder.finish()]);
        }
        Ok(())
    }
}

pub(crate) fn capturing() -> Error {
    let expected = "one that is not capturing a graph, which holds only burn's own kernels";
    Error::Value(Mismatch::new("device", expected, "one that is"))
}

pub(crate) fn failure(error: impl Display) -> Error {
    Error::Device(error.to_string())
}

/// Counted from the tensor's first element.
pub(crate) fn layout(name: impl Display, tensor: &CubeTensor) -> Result<Layout> {
    let element = match tensor.dtype {
        DType::F32 | DType::Flex32 => Element::F32,
        DType::F16 => Element::F16,
        DType::BF16 => Element::BF16,
        other => {
            return Err(Error::Element(Mismatch::new(name, "f32, f16 or bf16", other.name())));
        }
    };
    if tensor.meta.is_tiled() {
        return Err(Error::Shape(Mismatch::new(name, "a tensor stored in rows", "one in tiles")));
    }
    match (&tensor.meta.shape()[..], &tensor.meta.strides()[..]) {
        (&[a], &[s]) => Ok(Layout::strided(element, [a], [s])),
        (&[a, b], &[s, t]) => Ok(Layout::strided(element, [a, b], [s, t])),
        (&[a, b, c], &[s, t, u]) => Ok(Layout::strided(element, [a, b, c], [s, t, u])),
        (&[a, b, c, d], &[s, t, u, v]) => Ok(Layout::strided(element, [a, b, c, d], [s, t, u, v])),
        (shape, _) => Err(Error::Shape(Mismatch::new(name, "1 to 4 axes", format!("{shape:?}")))),
    }
}

/// A new tensor in burn's memory, on the device of `model`.
///
/// If `model` keeps each token's heads together, so does this. burn then joins the heads for free.
pub(crate) fn allocate(model: &CubeTensor, shape: &[usize], dtype: DType) -> CubeTensor {
    let is_by_token = matches!(model.meta.strides()[..], [_, head, token, _] if head < token);
    let mut stored = Shape::from(shape.to_vec());
    if is_by_token {
        stored.swap(1, 2);
    }
    // The engine writes f16 and bf16 a word at a time.
    let handle = model.client.empty((stored.num_elements() * dtype.size()).next_multiple_of(4));
    let mut tensor = CubeTensor::new_contiguous(
        model.client.clone(),
        model.device.clone(),
        stored,
        handle,
        dtype,
    );
    if is_by_token {
        tensor.meta.swap(1, 2);
    }
    tensor
}
