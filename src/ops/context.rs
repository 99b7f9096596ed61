//! What operations are compiled with: a runtime, the application's settings, and what has been seen
//! to work on the device.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::attend::Recent;
use super::self_check;
use crate::error::{Error, Result};
use crate::kernels::{Hardware, Kernel, Pin, Tiling};
use crate::runtime::{Runtime, lock};

#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) runtime: Runtime,
    pub(crate) kernel: Kernel,
    pub(crate) tiling: Tiling,
    pub(crate) pins: Arc<[Pin]>,
    /// Whether matrices may be used without [`Tiling::Matrix`] asking for them.
    pub(crate) allows_matrices: bool,
    pub(crate) recent: Arc<Recent>,
    /// While matrices are being checked, the side to use unchecked.
    checked_side: Option<usize>,
    verdicts: Arc<Mutex<BTreeMap<Claim, bool>>>,
}

/// Something that a driver reports, and that is tried before it is relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    ShufflesInEights,
    Matrices { side: usize },
}

impl Context {
    pub(crate) fn new(runtime: Runtime) -> Self {
        let (pins, recent, verdicts) = Default::default();
        Self {
            runtime,
            kernel: Kernel::Auto,
            tiling: Tiling::Auto,
            pins,
            allows_matrices: true,
            recent,
            checked_side: None,
            verdicts,
        }
    }

    pub(crate) fn with_kernel(&self, kernel: Kernel) -> Self {
        Self { kernel, ..self.clone() }
    }

    pub(crate) fn with_tiling(&self, tiling: Tiling) -> Self {
        Self { tiling, ..self.clone() }
    }

    /// For work that has no use for matrices. The first call may run a check, and wait for it.
    pub(crate) fn hardware(&self) -> Result<Hardware> {
        let capabilities = self.runtime.capabilities();
        if self.tiling == Tiling::Matrix && capabilities.matrix_sides.is_empty() {
            let expected = "a device with cooperative matrices, f16 and subgroups";
            return Err(Error::limit("the matrix tiling", expected, &capabilities.adapter));
        }
        let mut hardware = Hardware {
            runtime: self.runtime.clone(),
            tiling: self.tiling,
            pins: self.pins.clone(),
            shuffles_in_eights: false,
            matrix_side: None,
        };
        let reports_eights = capabilities.subgroup_sizes == Some(8..=8);
        hardware.shuffles_in_eights =
            hardware.is_software() && reports_eights && self.holds(Claim::ShufflesInEights)?;
        Ok(hardware)
    }

    /// With the matrices that have passed their check, if the work is in f16 and the tiling allows them.
    pub(crate) fn hardware_for(&self, is_half: bool) -> Result<Hardware> {
        let hardware = self.hardware()?;
        if !is_half || !matches!(self.tiling, Tiling::Auto | Tiling::Matrix) {
            return Ok(hardware);
        }
        if self.checked_side.is_some() {
            return Ok(Hardware { matrix_side: self.checked_side, ..hardware });
        }
        for side in self.matrix_sides() {
            if self.holds(Claim::Matrices { side })? {
                return Ok(Hardware { matrix_side: Some(side), ..hardware });
            }
        }
        if self.tiling == Tiling::Matrix {
            return Err(Error::Device(
                "its cooperative matrices gave wrong results in a check".into(),
            ));
        }
        Ok(hardware)
    }

    /// The sides that the device reports, in the order in which they are tried, if any may be used.
    pub(crate) fn matrix_sides(&self) -> impl Iterator<Item = usize> {
        let are_wanted = self.allows_matrices || self.tiling == Tiling::Matrix;
        let sides = if are_wanted { &self.runtime.capabilities().matrix_sides[..] } else { &[] };
        let pinned =
            self.pins.iter().filter_map(Pin::matrix_side).filter(|side| sides.contains(side));
        pinned.chain(sides.iter().copied())
    }

    fn holds(&self, claim: Claim) -> Result<bool> {
        // A page cannot wait for a check.
        if cfg!(target_family = "wasm") {
            return Ok(false);
        }
        if self.runtime.is_trusted {
            // Compiled all the same, since such drivers are there to show what the shaders come to.
            if claim == Claim::ShufflesInEights {
                self.runtime.pipeline(self_check::shuffle_probe())?;
            }
            return Ok(true);
        }
        if let Some(&known) = lock(&self.verdicts).get(&claim) {
            return Ok(known);
        }
        let runtime = self.runtime.for_own_work();
        let verdict = match claim {
            Claim::ShufflesInEights => pollster::block_on(self_check::shuffles_in_eights(runtime))?,
            Claim::Matrices { side } => {
                let context =
                    Self { tiling: Tiling::Matrix, checked_side: Some(side), ..Self::new(runtime) };
                // A driver that cannot compile them is no reason to give up the other kernels.
                pollster::block_on(self_check::multiplies_matrices(context)).unwrap_or(false)
            }
        };
        lock(&self.verdicts).insert(claim, verdict);
        Ok(verdict)
    }
}
