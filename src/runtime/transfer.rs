//! Moves tensors between the host and the device.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array, ArrayD, Dimension};

use super::{Buffer, Contents, Limits, Runtime, Usage, View};
use crate::error::{Error, Result};
use crate::tensor::{Element, HostTensor, Layout, reserved};

/// wgpu keeps a copy of each upload until the next submission, which would double the memory of
/// loading a model. So the queue takes them whenever they come to this much.
const MOST_UNFLUSHED_BYTES: u64 = 32 << 20;

impl Runtime {
    /// A tensor of zeros in a new buffer.
    pub(crate) fn allocate(&self, name: impl Display, layout: Layout) -> Result<View> {
        Ok(View::new(self.zeroed_buffer(name, layout.buffer_size())?, layout))
    }

    pub(crate) fn upload(&self, name: impl Display, array: &HostTensor<'_>) -> Result<View> {
        let (layout, values) = (array.layout(&name)?, array.values());
        self.check_buffer_size(&name, layout.buffer_size())?;
        if let Some(floats) = values.as_slice().filter(|_| layout.element() == Element::F32) {
            return self.upload_bytes(name, layout, bytemuck::cast_slice(floats));
        }
        let mut bytes = reserved(&name, layout.buffer_size())?;
        match array.integers() {
            // The low word of one in range is its bits, with or without a sign.
            Some(integers) => bytes.extend(integers.iter().flat_map(|&n| (n as u32).to_le_bytes())),
            None => values.iter().for_each(|&value| layout.element().write(value, &mut bytes)),
        }
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        self.upload_bytes(name, layout, &bytes)
    }

    /// `bytes` are whole words.
    pub(crate) fn upload_bytes(
        &self,
        name: impl Display,
        layout: Layout,
        bytes: &[u8],
    ) -> Result<View> {
        let buffer = self.filled_buffer(name, Usage::Storage, bytes)?;
        let unflushed = &self.shared.unflushed_bytes;
        if unflushed.fetch_add(buffer.size(), Relaxed) + buffer.size() >= MOST_UNFLUSHED_BYTES {
            unflushed.store(0, Relaxed);
            self.device.flush()?;
        }
        Ok(View::new(buffer, layout))
    }

    /// `bytes` are those of a buffer that ends with the layout's last element.
    pub(crate) fn upload_stored(&self, layout: Layout, bytes: &[u8]) -> Result<View> {
        check_stored_size(&layout, bytes)?;
        if bytes.len().is_multiple_of(4) {
            return self.upload_bytes("tensor", layout, bytes);
        }
        let mut words = reserved("tensor", layout.buffer_size())?;
        words.extend(bytes);
        words.resize(bytes.len().next_multiple_of(4), 0);
        self.upload_bytes("tensor", layout, &words)
    }

    /// The reverse of [`upload_stored`](Self::upload_stored).
    pub(crate) async fn download_stored(&self, view: &View, bytes: &mut [u8]) -> Result<()> {
        view.check("tensor", Usage::Download)?;
        check_stored_size(view.layout(), bytes)?;
        if bytes.is_empty() {
            return Ok(());
        }
        let copy = |words: &[u8]| bytes.copy_from_slice(&words[..bytes.len()]);
        self.read(view.buffer(), 0..view.layout().buffer_size(), copy).await
    }

    /// Reads a tensor back, widened to f32, after all that has been submitted.
    pub(crate) async fn download<D: Dimension>(&self, view: &View) -> Result<Array<f32, D>> {
        let element = view.layout().element();
        let values: Array<f32, D> = self.download_as(view, |bytes| element.read(bytes)).await?;
        if element.is_wide_integer() && values.iter().any(|value| value.is_nan()) {
            let expected = "integers that f32 holds exactly (download_integers reads any)";
            return Err(Error::value("tensor", expected, "one that it would round"));
        }
        Ok(values)
    }

    /// The same for integers, which f32 would round.
    pub(crate) async fn download_integers(&self, view: &View) -> Result<ArrayD<i64>> {
        let element = view.layout().element();
        if element.is_float() {
            return Err(Error::element("tensor", "i32, u32, i8 or u8", element));
        }
        self.download_as(view, |bytes| element.read_integer(bytes)).await
    }

    /// `decode` reads the element at the start of its bytes.
    async fn download_as<T: Send, D: Dimension>(
        &self,
        view: &View,
        decode: impl Fn(&[u8]) -> T + Sync,
    ) -> Result<Array<T, D>> {
        view.check("tensor", Usage::Download)?;
        let layout = *view.layout();
        let count = layout.dims().iter().fold(1, |count: u64, &n| count.saturating_mul(n as u64));
        let mut values = reserved("tensor", count)?;
        if !layout.is_empty() {
            let first_byte = (layout.offset() * layout.element().size()) as u64;
            let read = |bytes: &[u8]| {
                gather(&layout, &bytes[first_byte as usize % 4..], &decode, &mut values)
            };
            self.read(view.buffer(), first_byte / 4 * 4..layout.buffer_size(), read).await?;
        }
        let array = ArrayD::from_shape_vec(layout.shape(), values);
        array.and_then(ArrayD::into_dimensionality).map_err(|_| {
            Error::limit("tensor", "a shape that an array can have", format!("{layout:?}"))
        })
    }

    pub(crate) fn filled_buffer(
        &self,
        name: impl Display,
        usage: Usage,
        bytes: &[u8],
    ) -> Result<Buffer> {
        if bytes.is_empty() {
            return self.zeroed_buffer(name, 0);
        }
        self.check_buffer_size(&name, bytes.len() as u64)?;
        self.device.buffer(&format!("attention {name}"), usage, Contents::Bytes(bytes))
    }

    pub(crate) fn zeroed_buffer(&self, name: impl Display, size: u64) -> Result<Buffer> {
        self.check_buffer_size(&name, size)?;
        let contents = Contents::Zeros(size.max(4));
        self.device.buffer(&format!("attention {name}"), Usage::Storage, contents)
    }

    /// For a tensor that cannot be bound in parts.
    pub(crate) fn check_binding(&self, name: impl Display, layout: &Layout) -> Result<()> {
        let Limits { binding_bytes, alignment, .. } = self.limits();
        let lead = layout.offset() % (alignment as usize / layout.element().size());
        let size = layout.with_offset(lead).buffer_size();
        if size > binding_bytes {
            let expected = format!(
                "at most the device's max_storage_buffer_binding_size, {binding_bytes} bytes"
            );
            return Err(Error::limit(name, expected, format!("{size} bytes")));
        }
        Ok(())
    }

    pub(crate) fn check_buffer_size(&self, name: impl Display, size: u64) -> Result<()> {
        let limit = self.limits().buffer_bytes;
        if size > limit {
            let expected = format!("at most the device's max_buffer_size, {limit} bytes");
            return Err(Error::limit(name, expected, format!("{size} bytes")));
        }
        Ok(())
    }
}

fn check_stored_size(layout: &Layout, bytes: &[u8]) -> Result<()> {
    let elements = layout.span().saturating_add(layout.offset() as u64);
    let size = if layout.is_empty() { 0 } else { layout.element().size() as u64 };
    match elements.saturating_mul(size) {
        size if size == bytes.len() as u64 => Ok(()),
        size => Err(Error::buffer("bytes", format!("{size}, for {layout:?}"), bytes.len())),
    }
}

/// Appends a view's elements in row-major order. `bytes` starts at its first element.
fn gather<T>(layout: &Layout, bytes: &[u8], decode: impl Fn(&[u8]) -> T, values: &mut Vec<T>) {
    let (element, [items, heads, rows, columns]) = (layout.element(), layout.dims());
    let strides = layout.broadcast_strides().map(|stride| stride * element.size());
    for (item, head, row) in ndarray::indices([items, heads, rows]) {
        let line = &bytes[item * strides[0] + head * strides[1] + row * strides[2]..];
        values.extend((0..columns).map(|column| decode(&line[column * strides[3]..])));
    }
}
