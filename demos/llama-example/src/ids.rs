//! A list of integers on the device, which is written only when it changes.

use anyhow::Result;
use wgpu_attention::ndarray::aview1;
use wgpu_attention::{Engine, Tensor};

/// Each write costs wgpu a staging buffer. Most decoding steps need none: they read the tokens that
/// the step before left on the device.
pub(crate) struct Ids {
    engine: Engine,
    tensor: Tensor,
    /// What the tensor holds, from when it was last written or read.
    known: Vec<u32>,
}

impl Ids {
    pub(crate) fn new(engine: &Engine, capacity: usize) -> Result<Self> {
        let known = vec![0; capacity];
        Ok(Self { engine: engine.clone(), tensor: engine.upload(aview1(&known))?, known })
    }

    pub(crate) fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// Makes the list start with `ids`. After a shader has changed it, [`read`](Self::read) first.
    pub(crate) fn write(&mut self, ids: &[u32]) {
        if !self.known.starts_with(ids) {
            self.engine.queue().write_buffer(self.tensor.buffer(), 0, bytemuck::cast_slice(ids));
            self.known[..ids.len()].copy_from_slice(ids);
        }
    }

    /// Waits for the device, and returns the first `count`.
    pub(crate) fn read(&mut self, count: usize) -> Result<Vec<u32>> {
        let ids = self.engine.download_integers_blocking(&self.tensor)?;
        self.known = ids.into_iter().map(u32::try_from).collect::<Result<_, _>>()?;
        Ok(self.known[..count].to_vec())
    }
}
