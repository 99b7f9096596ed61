//! The state that runs through a transformer's blocks.

use anyhow::{Result, ensure};
use wgpu_attention::wgpu::include_wgsl;
use wgpu_attention::{Checkpoint, Element, Engine, Layout, Tensor};

use crate::{Operation, Shader};

/// The hidden state, with each sublayer's input and output. All are f32 `[rows, width]`.
pub struct Residual {
    /// What each sublayer adds to.
    pub hidden: Tensor,
    /// What a sublayer reads.
    pub normed: Tensor,
    /// What a sublayer writes. The next norm adds it to the hidden state, which saves a dispatch.
    pub change: Tensor,
    engine: Engine,
    norm: Shader,
}

impl Residual {
    /// `epsilon` is that of the norms.
    pub fn new(engine: &Engine, rows: usize, width: usize, epsilon: f32) -> Result<Self> {
        ensure!(epsilon.is_finite() && epsilon >= 0.0, "the norms cannot have epsilon {epsilon}");
        let allocate = || engine.allocate(Layout::new(Element::F32, [rows, width]));
        let source = include_wgsl!("../shaders/norm.wgsl");
        Ok(Self {
            hidden: allocate()?,
            normed: allocate()?,
            change: allocate()?,
            engine: engine.clone(),
            norm: Shader::new(engine, source, width, &[("epsilon", epsilon.into())]),
        })
    }

    /// Loads an RMS norm. It adds `change` to the hidden state, and then writes `normed`.
    pub fn norm(&self, checkpoint: &Checkpoint<'_>, module: &str) -> Result<Operation> {
        let Self { hidden, normed, change, engine, norm } = self;
        let shape = &hidden.layout().shape()[1..];
        let mut scales = engine.load(checkpoint, &format!("{module}.weight"), shape)?;
        if scales.layout().element() != Element::F32 {
            // A download widens them, so the shader needs only one type.
            scales = engine.upload(engine.download_blocking(&scales)?)?;
        }
        norm.bind(&[change, &scales, hidden, normed])
    }
}
