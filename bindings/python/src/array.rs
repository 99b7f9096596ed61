//! Python's arrays, read and written where they lie.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use wgpu_attention::{Element, Engine, Error, Layout, Mismatch, Result, Tensor};

use crate::errors::naming;

/// From Python, it is an array with the name of its type, since buffers have no code for bfloat16.
pub(crate) struct Array {
    buffer: PyUntypedBuffer,
    dtype: String,
    /// In elements.
    strides: Vec<usize>,
    /// The bytes from its first element to the end of its last.
    span: usize,
}

impl FromPyObject<'_, '_> for Array {
    type Error = PyErr;

    fn extract(pair: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (array, dtype): (Bound<'_, PyAny>, String) = pair.extract()?;
        let buffer = PyUntypedBuffer::get(&array)?;
        let size = buffer.item_size().max(1);
        let in_elements = |&stride: &isize| {
            let bytes = usize::try_from(stride).ok().filter(|bytes| bytes.is_multiple_of(size));
            bytes.map(|bytes| bytes / size).filter(|_| buffer.suboffsets().is_none())
        };
        let strides = buffer.strides().iter().map(in_elements).collect::<Option<Vec<_>>>();
        let strides = strides
            .ok_or_else(|| PyBufferError::new_err("strides must be whole elements, forwards"))?;
        let reaches = buffer.shape().iter().zip(&strides).map(|(n, stride)| (n - 1) * stride);
        let span = if buffer.len_bytes() == 0 { 0 } else { (reaches.sum::<usize>() + 1) * size };
        Ok(Self { buffer, dtype, strides, span })
    }
}

impl Array {
    pub(crate) fn upload(&self, engine: &Engine, name: &str) -> Result<Tensor> {
        engine.upload_bytes(self.layout(name)?, self.bytes()).map_err(naming(name))
    }

    /// A tensor that [`download`](Self::download) can bring into this array.
    pub(crate) fn allocate(&self, engine: &Engine, name: &str) -> Result<Tensor> {
        engine.allocate(self.layout(name)?).map_err(naming(name))
    }

    pub(crate) fn download(&mut self, engine: &Engine, tensor: &Tensor) -> Result<()> {
        if self.buffer.readonly() || self.span != self.buffer.len_bytes() {
            let expected = "a writable array with no gaps";
            return Err(Error::Buffer(Mismatch::new("a result", expected, "another")));
        }
        #[expect(unsafe_code, reason = "the buffer protocol gives a pointer")]
        // SAFETY: as in `bytes`. Results are new arrays, which nothing else refers to yet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.start(), self.span) };
        pollster::block_on(engine.download_bytes(tensor, bytes))
    }

    /// As a tensor of a case file. The array must be contiguous.
    pub(crate) fn stored(&self, name: &str) -> Result<TensorView<'_>> {
        let dtype = match self.dtype.as_str() {
            "bool" => Dtype::BOOL,
            "int8" => Dtype::I8,
            "int16" => Dtype::I16,
            "int32" => Dtype::I32,
            "int64" => Dtype::I64,
            "uint8" => Dtype::U8,
            "uint16" => Dtype::U16,
            "uint32" => Dtype::U32,
            "uint64" => Dtype::U64,
            "float16" => Dtype::F16,
            "bfloat16" => Dtype::BF16,
            "float32" => Dtype::F32,
            "float64" => Dtype::F64,
            _ => return Err(self.wrong_type(name, "booleans, integers or floats")),
        };
        TensorView::new(dtype, self.buffer.shape().to_vec(), self.bytes())
            .map_err(|error| Error::Format(format!("{name}: {error}")))
    }

    fn layout(&self, name: &str) -> Result<Layout> {
        let element = match self.dtype.as_str() {
            "float32" => Element::F32,
            "float16" => Element::F16,
            "bfloat16" => Element::BF16,
            "int8" => Element::I8,
            _ => return Err(self.wrong_type(name, "float32, float16 or bfloat16")),
        };
        match (self.buffer.shape(), &self.strides[..]) {
            (&[a], &[e]) => Ok(Layout::strided(element, [a], [e])),
            (&[a, b], &[e, f]) => Ok(Layout::strided(element, [a, b], [e, f])),
            (&[a, b, c], &[e, f, g]) => Ok(Layout::strided(element, [a, b, c], [e, f, g])),
            (&[a, b, c, d], &[e, f, g, h]) => {
                Ok(Layout::strided(element, [a, b, c, d], [e, f, g, h]))
            }
            // It takes a single number, and refuses further axes.
            (shape, _) => Layout::from_shape(element, shape).map_err(naming(name)),
        }
    }

    fn bytes(&self) -> &[u8] {
        #[expect(unsafe_code, reason = "the buffer protocol gives a pointer")]
        // SAFETY: no stride is negative, so the span lies in the one allocation that the buffer keeps
        // alive. As with NumPy's own functions, other threads must leave it alone meanwhile.
        unsafe {
            std::slice::from_raw_parts(self.start(), self.span)
        }
    }

    /// An empty buffer's pointer may be null, which a slice's may not.
    fn start(&self) -> *mut u8 {
        if self.span == 0 { std::ptr::dangling_mut() } else { self.buffer.buf_ptr().cast() }
    }

    fn wrong_type(&self, name: &str, expected: &str) -> Error {
        Error::Element(Mismatch::new(name, expected, &self.dtype))
    }
}
