//! Moves tensors between the host and the device.

use std::fmt::Display;

use futures_intrusive::channel::shared::oneshot_channel;
use ndarray::ArrayD;
use wgpu::BufferUsages;

use super::{Engine, Tensor, Tensors, wgpu};
use crate::{Arrays, Element, Error, HostTensor, Layout, Result};

pub(crate) const TENSOR_USAGES: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
const READBACK_USAGES: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

impl Engine {
    /// A tensor of zeros in a new buffer, with the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub fn allocate(&self, layout: Layout) -> Result<Tensor> {
        self.allocate_as("tensor", layout)
    }

    pub(crate) fn allocate_as(&self, name: impl Display, layout: Layout) -> Result<Tensor> {
        Ok(Tensor::new(&self.buffer(name, layout.buffer_size(), TENSOR_USAGES, false)?, layout))
    }

    /// Copies an array into a new contiguous tensor of the array's element type.
    pub fn upload<'a>(&self, array: impl Into<HostTensor<'a>>) -> Result<Tensor> {
        self.upload_as("tensor", &array.into())
    }

    /// Copies every input to the device.
    pub fn upload_all(&self, arrays: &Arrays<'_>) -> Result<Tensors> {
        arrays.layouts()?;
        arrays.try_map(|input, array| self.upload_as(input, array))
    }

    pub(crate) fn upload_as(&self, name: impl Display, array: &HostTensor<'_>) -> Result<Tensor> {
        let (layout, values) = (array.layout(&name)?, array.values());
        self.check_buffer_size(&name, layout.buffer_size())?;
        let buffer = match values.as_slice().filter(|_| layout.element() == Element::F32) {
            Some(floats) => {
                self.filled_buffer(name, bytemuck::cast_slice(floats), TENSOR_USAGES)?
            }
            None => {
                let mut bytes = reserved(&name, layout.buffer_size())?;
                values.iter().for_each(|&value| layout.element().write(value, &mut bytes));
                bytes.resize(bytes.len().next_multiple_of(4), 0);
                self.filled_buffer(name, &bytes, TENSOR_USAGES)?
            }
        };
        Ok(Tensor::new(&buffer, layout))
    }

    /// Reads a tensor back, widened to f32, after all that has been submitted. Its buffer needs the
    /// usage `COPY_SRC`. Natively this waits for the device on the calling thread.
    pub async fn download(&self, tensor: &Tensor) -> Result<ArrayD<f32>> {
        tensor.check("tensor", BufferUsages::COPY_SRC)?;
        let layout = *tensor.layout();
        let count = layout.dims().iter().fold(1, |count: u64, &n| count.saturating_mul(n as u64));
        let mut values = reserved("tensor", count)?;
        if !layout.is_empty() {
            let first_byte = (layout.offset() * layout.element().size()) as u64;
            let (start, size) = (first_byte / 4 * 4, layout.buffer_size() - first_byte / 4 * 4);
            let copy = |encoder: &mut wgpu::CommandEncoder, readback: &wgpu::Buffer| {
                encoder.copy_buffer_to_buffer(tensor.buffer(), start, readback, 0, size);
                Ok(())
            };
            let readback = self.submit_and_read(size, copy).await?;
            let bytes = readback.get_mapped_range(..).map_err(lost)?;
            gather(&layout, &bytes[(first_byte - start) as usize..], &mut values);
        }
        ArrayD::from_shape_vec(layout.shape(), values).map_err(|_| {
            Error::limit("tensor", "a shape that an array can have", format!("{layout:?}"))
        })
    }

    /// Submits what `record` adds to a new encoder, and returns the `size` bytes that it copied into
    /// the buffer that it was given, mapped. Only mapping tells that a device has been lost.
    pub(super) async fn submit_and_read(
        &self,
        size: u64,
        record: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer) -> Result<()>,
    ) -> Result<wgpu::Buffer> {
        let (sender, receiver) = oneshot_channel();
        let submitted = self.watch(|| {
            let readback = self.buffer("readback", size, READBACK_USAGES, false)?;
            let mut encoder = self.device().create_command_encoder(&Default::default());
            // Mapping waits only for submissions that use the buffer.
            encoder.clear_buffer(&readback, 0, Some(4));
            record(&mut encoder, &readback)?;
            self.queue().submit([encoder.finish()]);
            readback.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
            Ok(readback)
        });
        let readback = submitted.await?;
        // Browsers poll by themselves, and refuse to wait.
        #[cfg(not(target_family = "wasm"))]
        self.device().poll(wgpu::PollType::wait_indefinitely()).map_err(lost)?;
        receiver.receive().await.ok_or_else(|| lost("no answer"))?.map_err(lost)?;
        Ok(readback)
    }

    pub(crate) fn filled_buffer(
        &self,
        name: impl Display,
        bytes: &[u8],
        usage: BufferUsages,
    ) -> Result<wgpu::Buffer> {
        if bytes.is_empty() {
            return self.buffer(name, 0, usage, false);
        }
        let buffer = self.buffer(name, bytes.len() as u64, usage, true)?;
        self.guard(|| {
            buffer.get_mapped_range_mut(..).map_err(lost)?.copy_from_slice(bytes);
            buffer.unmap();
            Ok(())
        })?;
        Ok(buffer)
    }

    pub(super) fn buffer(
        &self,
        name: impl Display,
        size: u64,
        usage: BufferUsages,
        mapped_at_creation: bool,
    ) -> Result<wgpu::Buffer> {
        self.check_buffer_size(&name, size)?;
        let label = format!("attention {name}");
        let descriptor = wgpu::BufferDescriptor {
            label: Some(&label),
            size: size.max(4),
            usage,
            mapped_at_creation,
        };
        self.guard(|| Ok(self.device().create_buffer(&descriptor)))
    }

    pub(crate) fn check_buffer_size(&self, name: impl Display, size: u64) -> Result<()> {
        let limit = self.device_limits().max_buffer_size;
        if size > limit {
            let expected = format!("at most the device's max_buffer_size, {limit} bytes");
            return Err(Error::limit(name, expected, format!("{size} bytes")));
        }
        Ok(())
    }
}

fn lost(cause: impl Display) -> Error {
    Error::Device(format!("it was lost or is out of memory ({cause})"))
}

fn reserved<T>(name: impl Display, count: u64) -> Result<Vec<T>> {
    let mut values = Vec::new();
    match usize::try_from(count).map(|count| values.try_reserve_exact(count)) {
        Ok(Ok(())) => Ok(values),
        _ => Err(Error::limit(name, "a size that fits the host's memory", count)),
    }
}

/// Appends a view's elements in row-major order. `bytes` starts at its first element.
fn gather(layout: &Layout, bytes: &[u8], values: &mut Vec<f32>) {
    let (element, [items, heads, rows, columns]) = (layout.element(), layout.dims());
    let steps = layout.steps().map(|step| step * element.size());
    for (item, head, row) in ndarray::indices([items, heads, rows]) {
        let line = &bytes[item * steps[0] + head * steps[1] + row * steps[2]..];
        values.extend((0..columns).map(|column| element.read(&line[column * steps[3]..])));
    }
}
