//! The device that a command works on.

use clap::{Args, ValueEnum};
use wgpu_attention::{Engine, Error, Tiling, wgpu};

use crate::failure::Result;

#[derive(Args)]
pub(crate) struct DeviceFlags {
    /// Force the full-size tiles meant for GPUs or for software drivers
    #[arg(long, value_enum, default_value = "auto")]
    tiling: TilingFlag,
    /// Open the device with WebGPU's default limits and no optional feature
    #[arg(long)]
    portable: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum TilingFlag {
    Auto,
    Gpu,
    Cpu,
}

impl DeviceFlags {
    pub(crate) fn open(&self) -> Result<Engine> {
        let engine = if self.portable {
            pollster::block_on(Engine::open_portable())?
        } else {
            Engine::open_blocking()?
        };
        Ok(engine.with_tiling(match self.tiling {
            TilingFlag::Auto => Tiling::Auto,
            TilingFlag::Gpu => Tiling::Gpu,
            TilingFlag::Cpu => Tiling::Cpu,
        }))
    }
}

/// Waits until uploads have arrived and dropped buffers are freed, so that neither is measured.
pub(crate) fn settle(engine: &Engine) -> Result<()> {
    engine.queue().submit([]);
    let polled = engine.device().poll(wgpu::PollType::wait_indefinitely());
    polled.map(drop).map_err(|error| Error::Device(error.to_string()).into())
}
