//! The page's buffers and the engine's own.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::Rc;

use send_wrapper::SendWrapper;
use web_sys::gpu_buffer_usage::{COPY_DST, COPY_SRC, STORAGE, UNIFORM};
use web_sys::{GpuBuffer, GpuBufferDescriptor, GpuDevice};

use super::failed;
use crate::error::{Error, Result};
use crate::runtime::{Allocation, Buffer, Contents, Usage};

/// Those that the engine has made and still holds.
#[derive(Debug, Default)]
pub(super) struct MadeBuffers {
    by_number: RefCell<BTreeMap<u64, GpuBuffer>>,
    count: Cell<u64>,
    are_destroyed_on_drop: Cell<bool>,
}

#[derive(Debug)]
struct HeldBuffer {
    buffer: GpuBuffer,
    /// Both are read often, and each reading would be a call into the page.
    size: u64,
    usage: u32,
    made: Option<(Rc<MadeBuffers>, u64)>,
}

pub(super) fn create(device: &GpuDevice, label: &str, size: u64, usage: u32) -> Result<GpuBuffer> {
    let descriptor = GpuBufferDescriptor::new_with_f64(size as f64, usage);
    descriptor.set_label(label);
    device.create_buffer(&descriptor).map_err(failed)
}

pub(super) fn borrowed(buffer: &GpuBuffer) -> Buffer {
    handle(buffer.clone(), None)
}

pub(super) fn gpu_buffer(buffer: &Buffer) -> &GpuBuffer {
    &held(buffer.allocation()).buffer
}

fn handle(buffer: GpuBuffer, made: Option<(Rc<MadeBuffers>, u64)>) -> Buffer {
    let (size, usage) = (buffer.size() as u64, buffer.usage());
    Buffer::new(SendWrapper::new(HeldBuffer { buffer, size, usage, made }))
}

fn held(allocation: &dyn Allocation) -> &HeldBuffer {
    super::own(allocation as &dyn Any)
}

impl MadeBuffers {
    pub(super) fn make(
        self: &Rc<Self>,
        device: &GpuDevice,
        label: &str,
        usage: Usage,
        contents: Contents<'_>,
    ) -> Result<Buffer> {
        let usage = STORAGE | COPY_DST | if let Usage::Words = usage { UNIFORM } else { COPY_SRC };
        let buffer = match contents {
            Contents::Zeros(size) => create(device, label, size, usage)?,
            Contents::Bytes(bytes) => {
                let buffer = create(device, label, bytes.len() as u64, usage)?;
                let written = device.queue().write_buffer_with_u32_and_u8_slice(&buffer, 0, bytes);
                written.map(|()| buffer).map_err(failed)?
            }
        };
        let number = self.count.replace(self.count.get() + 1);
        self.by_number.borrow_mut().insert(number, buffer.clone());
        Ok(handle(buffer, Some((self.clone(), number))))
    }

    pub(super) fn destroying(&self, release: impl FnOnce()) {
        self.are_destroyed_on_drop.set(true);
        release();
        self.are_destroyed_on_drop.set(false);
    }

    pub(super) fn destroy_all(&self) {
        self.by_number.take().values().for_each(GpuBuffer::destroy);
    }
}

impl Drop for HeldBuffer {
    fn drop(&mut self) {
        let Some((made, number)) = &self.made else { return };
        made.by_number.borrow_mut().remove(number);
        if made.are_destroyed_on_drop.get() {
            self.buffer.destroy();
        }
    }
}

impl Allocation for SendWrapper<HeldBuffer> {
    fn size(&self) -> u64 {
        self.size
    }

    fn check_usage(&self, name: &dyn Display, usage: Usage) -> Result<()> {
        let (needed, word) = match usage {
            Usage::Storage => (STORAGE, "STORAGE"),
            Usage::Words => (UNIFORM, "UNIFORM"),
            Usage::Download => (COPY_SRC, "COPY_SRC"),
        };
        if self.usage & needed == 0 {
            let found = format!("the usage {:#x}", self.usage);
            return Err(Error::buffer(name, format!("the usage {word}"), found));
        }
        Ok(())
    }

    fn is(&self, other: &dyn Allocation) -> bool {
        self.buffer == held(other).buffer
    }
}
