//! The device that a command works on.

use clap::{Args, ValueEnum};
use wgpu_attention::{Element, Engine, Layout, Tiling, wgpu};

use crate::failure::Result;

#[derive(Args)]
pub(crate) struct DeviceFlags {
    /// Force the full-size tiles meant for GPUs, for software drivers, or for f16 on tensor cores
    #[arg(long, value_enum, default_value = "auto")]
    tiling: TilingFlag,
    /// Open the device with WebGPU's default limits and no optional feature
    #[arg(long)]
    portable: bool,
    /// Skip every check that the device really computed, for drivers that only compile
    #[arg(long)]
    trust_device: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum TilingFlag {
    Auto,
    Gpu,
    Cpu,
    Matrix,
}

impl DeviceFlags {
    pub(crate) fn open(&self) -> Result<Engine> {
        let engine = if self.portable {
            pollster::block_on(Engine::open_portable())?
        } else if matches!(self.tiling, TilingFlag::Matrix) {
            open_with_matrices()?
        } else {
            Engine::open_blocking()?
        };
        let engine = if self.trust_device { engine.trusting_device() } else { engine };
        Ok(engine.with_tiling(match self.tiling {
            TilingFlag::Auto => Tiling::Auto,
            TilingFlag::Gpu => Tiling::Gpu,
            TilingFlag::Cpu => Tiling::Cpu,
            TilingFlag::Matrix => Tiling::Matrix,
        }))
    }
}

/// Opens the adapter with its tensor cores, if it has any.
pub(crate) fn open_with_matrices() -> Result<Engine> {
    #[expect(unsafe_code, reason = "wgpu has no other way to enable cooperative matrices")]
    // SAFETY: only the crate's own shaders use them, in shapes that the adapter lists.
    let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
    Ok(pollster::block_on(Engine::open_with_matrices(consent))?)
}

/// Waits until uploads have arrived and dropped buffers are freed, so that neither is measured.
pub(crate) fn settle(engine: &Engine) -> Result<()> {
    let marker = engine.allocate(Layout::new(Element::F32, [1]))?;
    Ok(pollster::block_on(engine.download(&marker)).map(drop)?)
}
