//! What kernels are chosen for: a device, and the application's wishes.

use std::sync::Arc;

use super::Pin;
use crate::error::Result;
use crate::runtime::{Capabilities, Pipeline, Processor, Runtime, Shader, Vendor};

/// Which implementation runs a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kernel {
    /// Fused, unless weights are asked for.
    #[default]
    Auto,
    /// A block-sparse kernel with an online softmax. It stores no scores, and visits only the
    /// blocks that the pattern names.
    Fused,
    /// Four passes over a stored score matrix. It visits every pair, and can return the weights.
    Staged,
}

/// The kind of processor that tiles are shaped for. `Gpu` and `Cpu` are right on any device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tiling {
    /// By the adapter's type. Small problems get small tiles, which compile quickly. On a device
    /// with cooperative matrices, calls whose inputs and output are f16 use those.
    #[default]
    Auto,
    /// Full-size tiles for GPUs, with no tensor cores.
    Gpu,
    /// Full-size tiles for software drivers such as lavapipe.
    Cpu,
    /// As `Gpu`, with tensor cores for all f16 inputs, and f16 between a half-precision layer's
    /// operations. A device without `Engine::matrix_features` refuses it.
    Matrix,
}

#[derive(Clone, Debug)]
pub(crate) struct Hardware {
    pub(crate) runtime: Runtime,
    pub(crate) tiling: Tiling,
    /// Whether a workgroup of eight threads has been seen to shuffle as one subgroup.
    pub(crate) shuffles_in_eights: bool,
    /// The side of the cooperative matrices to use, which have been seen to work.
    pub(crate) matrix_side: Option<usize>,
    pub(crate) pins: Arc<[Pin]>,
}

impl Hardware {
    /// Whether tiles are shaped for a software driver. There, every load is slow and spills are
    /// cheap. On a GPU, registers are scarce and workgroup memory is fast.
    pub(crate) fn is_software(&self) -> bool {
        match self.tiling {
            Tiling::Auto => self.runtime.capabilities().processor == Processor::Cpu,
            tiling => tiling == Tiling::Cpu,
        }
    }

    /// Whether the work, a product of `lengths`, is too little to repay compiling large tiles.
    pub(super) fn is_small(&self, lengths: &[usize], most: usize) -> bool {
        self.tiling == Tiling::Auto
            && lengths.iter().copied().fold(1, usize::saturating_mul) <= most
    }

    /// Whether the device can run a workgroup of so many threads and so much memory.
    pub(super) fn holds(&self, threads: usize, bytes: usize) -> bool {
        let limits = self.runtime.limits();
        threads <= limits.workgroup_threads && bytes <= limits.workgroup_bytes
    }

    /// Whether a thread can have 256 registers. Other vendors' have 128, or may have.
    pub(super) fn has_many_registers(&self) -> bool {
        let Capabilities { vendor, processor, limits, .. } = *self.runtime.capabilities();
        match vendor {
            Vendor::Amd | Vendor::Nvidia => true,
            // Apple's chips and those of phones have at most 32 KiB of workgroup memory.
            Vendor::Hidden if limits.workgroup_bytes >= 48 << 10 => true,
            _ => processor == Processor::Cpu,
        }
    }

    pub(crate) fn pipeline(&self, shader: Shader) -> Result<Pipeline> {
        // Mesa loads each component apart on a CPU, and checks each one's bounds on NVIDIA's chips.
        // That weighs on a GPU only where tensor cores do the arithmetic.
        let gains = self.is_software() || shader.number("side") > 0;
        let has_long_words = self.runtime.capabilities().has_long_words && gains;
        self.runtime.pipeline(shader.define("has_long_words", has_long_words))
    }
}
