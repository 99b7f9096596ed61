//! The device that a command works on.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use wgpu_attention::{Element, Engine, Layout, Profile, Tiling, wgpu};

use crate::failure::{Failure, Result};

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
    #[command(flatten)]
    pub(crate) profile: ProfileFlag,
}

#[derive(Args)]
pub(crate) struct ProfileFlag {
    /// Use the configurations that `tune` saved for this adapter
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct MatrixFlag {
    /// Open the adapter without its cooperative matrices, for a driver that crashes on them
    #[arg(long)]
    no_matrices: bool,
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
        let engine = self.profile.apply_to(|| match self.tiling {
            _ if self.portable => Ok(pollster::block_on(Engine::open_portable())?),
            TilingFlag::Matrix => open_with_matrices(),
            _ => Ok(Engine::open_blocking()?),
        })?;
        let engine = if self.trust_device { engine.trusting_device() } else { engine };
        Ok(engine.with_tiling(match self.tiling {
            TilingFlag::Auto => Tiling::Auto,
            TilingFlag::Gpu => Tiling::Gpu,
            TilingFlag::Cpu => Tiling::Cpu,
            TilingFlag::Matrix => Tiling::Matrix,
        }))
    }
}

impl ProfileFlag {
    pub(crate) fn path(&self) -> Option<&Path> {
        self.profile.as_deref()
    }

    /// Reads the file before `open` runs, so that a damaged one is refused with no adapter too.
    pub(crate) fn apply_to(&self, open: impl FnOnce() -> Result<Engine>) -> Result<Engine> {
        let Some(path) = self.path() else { return open() };
        let bytes = std::fs::read(path).map_err(Failure::file("read", path))?;
        let profile = Profile::from_json(&bytes).map_err(Failure::file("use", path))?;
        open()?.with_profile(&profile).map_err(Failure::file("use", path))
    }
}

impl MatrixFlag {
    pub(crate) fn open(&self) -> Result<Engine> {
        if self.no_matrices { Ok(Engine::open_blocking()?) } else { open_with_matrices() }
    }

    /// The adapter, its driver and whether it has matrices, for the head of a report.
    pub(crate) fn describe(&self, engine: &Engine) -> Vec<(&'static str, String)> {
        let info = engine.device().adapter_info();
        let is_software = info.device_type == wgpu::DeviceType::Cpu;
        let warning = if is_software { ": a software driver, not a GPU" } else { "" };
        let matrices = match engine.device().features() {
            _ if self.no_matrices => "left out by --no-matrices",
            features if features.contains(wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX) => "yes",
            _ => "none",
        };
        vec![
            ("adapter", format!("{} on {}{warning}", info.name, info.backend)),
            ("driver", format!("{} {}", info.driver, info.driver_info).trim().into()),
            ("matrices", matrices.into()),
        ]
    }
}

/// Opens the adapter with its tensor cores, if it has any.
fn open_with_matrices() -> Result<Engine> {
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
