//! Finds out which kernels are right on a device, and keeps the configurations that suit it.

mod check;
#[cfg(feature = "profile")]
mod json;
mod problems;
mod profile;
#[cfg(test)]
mod tests;

pub use check::Verdict;
pub use profile::Profile;

use crate::kernels::{Kernel, Tiling};
use crate::ops::Context;

impl Context {
    /// A copy that gives a family the calls that it serves, however small they are.
    fn for_family(&self, family: &str) -> Self {
        let mut context =
            self.with_kernel(if family == "staged" { Kernel::Staged } else { Kernel::Fused });
        context.tiling = match family {
            "software" => Tiling::Cpu,
            "matrix" => Tiling::Matrix,
            _ => Tiling::Gpu,
        };
        context
    }

    fn supports(&self, family: &str) -> bool {
        family != "matrix" || self.matrix_sides().next().is_some()
    }
}
