//! Copies bytes to a buffer by way of the page's encoder, with no new buffer for each copy.
//!
//! `writeBuffer` lands before all of a later submission, so each upload needs a place of its own until
//! its encoder has been submitted. Only the device sees that. So the places lie in *arenas*, and each
//! copy also clears a *receipt*. A full arena is used again once all its receipts read as cleared.

use std::cell::RefCell;
use std::rc::Rc;

use wasm_bindgen_futures::spawn_local;
use web_sys::gpu_buffer_usage::{COPY_DST, COPY_SRC, MAP_READ};
use web_sys::{GpuBuffer, GpuCommandEncoder, GpuDevice};

use super::buffers::create;
use super::encode::{copy, mapped_bytes};
use super::failed;
use crate::error::Result;
use crate::runtime::ComputePass;

/// An arena starts with its receipts, of one word each.
const RECEIPT_BYTES: u64 = 16 << 10;
const ARENA_BYTES: u64 = RECEIPT_BYTES + ComputePass::MOST_UPLOAD_BYTES;
const MOST_FREE: usize = 2;

#[derive(Default)]
pub(super) struct Staging {
    current: RefCell<Option<Arena>>,
    /// The one before, whose last uploads may not have been submitted yet.
    full: RefCell<Option<Arena>>,
    free: RefCell<Vec<Arena>>,
}

struct Arena {
    buffer: GpuBuffer,
    readback: GpuBuffer,
    /// Where the next upload has its receipt, and its bytes.
    receipt: u64,
    place: u64,
}

impl Staging {
    pub(super) fn upload(
        self: &Rc<Self>,
        device: &GpuDevice,
        encoder: &GpuCommandEncoder,
        target: &GpuBuffer,
        bytes: &[u8],
    ) -> Result<()> {
        let mut arena = self.arena_for(device, bytes.len() as u64)?;
        let uploaded = arena.upload(device, encoder, target, bytes);
        if arena.receipt > RECEIPT_BYTES / 2 || arena.place > ARENA_BYTES / 2 {
            self.recycle_full(device);
        }
        self.current.replace(Some(arena));
        uploaded
    }

    pub(super) fn destroy(&self) {
        let all = self.free.take().into_iter().chain(self.current.take()).chain(self.full.take());
        all.for_each(Arena::destroy);
    }

    fn arena_for(self: &Rc<Self>, device: &GpuDevice, size: u64) -> Result<Arena> {
        match self.current.take() {
            Some(arena) if arena.receipt < RECEIPT_BYTES && arena.place + size <= ARENA_BYTES => {
                return Ok(arena);
            }
            Some(arena) => {
                self.recycle_full(device);
                self.full.replace(Some(arena));
            }
            // Two take turns, and a warm step should create neither.
            None => self.free.borrow_mut().push(Arena::new(device)?),
        }
        let free = if self.full.borrow().is_some() { self.free.borrow_mut().pop() } else { None };
        free.map_or_else(|| Arena::new(device), Ok)?.emptied(device)
    }

    /// An arena with an upload that is late, or was dropped, is left to the garbage collector.
    fn recycle_full(self: &Rc<Self>, device: &GpuDevice) {
        let Some(arena) = self.full.take() else { return };
        let (staging, device) = (Rc::downgrade(self), device.clone());
        spawn_local(async move {
            if arena.is_spent(&device).await == Ok(true) {
                match staging.upgrade() {
                    Some(own) if own.has_use_for_more() => own.free.borrow_mut().push(arena),
                    _ => arena.destroy(),
                }
            }
        });
    }

    fn has_use_for_more(&self) -> bool {
        self.current.borrow().is_some() && self.free.borrow().len() < MOST_FREE
    }
}

impl Arena {
    fn new(device: &GpuDevice) -> Result<Self> {
        let buffer = create(device, "attention staging", ARENA_BYTES, COPY_SRC | COPY_DST)?;
        let readback = create(device, "attention receipts", RECEIPT_BYTES, MAP_READ | COPY_DST)?;
        Ok(Self { buffer, readback, receipt: 0, place: RECEIPT_BYTES })
    }

    fn emptied(self, device: &GpuDevice) -> Result<Self> {
        self.write(device, 0, &vec![1; RECEIPT_BYTES as usize])?;
        Ok(Self { receipt: 0, place: RECEIPT_BYTES, ..self })
    }

    fn upload(
        &mut self,
        device: &GpuDevice,
        encoder: &GpuCommandEncoder,
        target: &GpuBuffer,
        bytes: &[u8],
    ) -> Result<()> {
        let end = self.place + bytes.len() as u64;
        self.write(device, self.place, bytes)?;
        copy(encoder, (&self.buffer, self.place..end), (target, 0))?;
        encoder.clear_buffer_with_u32_and_u32(&self.buffer, self.receipt as u32, 4);
        (self.receipt, self.place) = (self.receipt + 4, end);
        Ok(())
    }

    fn write(&self, device: &GpuDevice, place: u64, bytes: &[u8]) -> Result<()> {
        let queue = device.queue();
        queue.write_buffer_with_u32_and_u8_slice(&self.buffer, place as u32, bytes).map_err(failed)
    }

    /// Whether every encoder that copies from it has run.
    async fn is_spent(&self, device: &GpuDevice) -> Result<bool> {
        let encoder = device.create_command_encoder();
        copy(&encoder, (&self.buffer, 0..RECEIPT_BYTES), (&self.readback, 0))?;
        device.queue().submit(&[encoder.finish()]);
        let receipts = mapped_bytes(&self.readback).await?;
        Ok(receipts.iter().take(self.receipt as usize).all(|&byte| byte == 0))
    }

    fn destroy(self) {
        self.buffer.destroy();
        self.readback.destroy();
    }
}
