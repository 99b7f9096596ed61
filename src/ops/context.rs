//! What operations are compiled with: a runtime, the application's settings, and what is known to
//! work on the device.

use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::kernels::{Hardware, Kernel, Tiling};
use crate::runtime::{Commands, Grid, Params, Resource, Runtime, Shader};
use crate::tensor::{Element, Layout};

#[derive(Clone, Debug)]
pub(crate) struct Context {
    pub(crate) runtime: Runtime,
    pub(crate) kernel: Kernel,
    pub(crate) tiling: Tiling,
    shuffles_in_eights: Arc<OnceLock<bool>>,
}

impl Context {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            kernel: Kernel::Auto,
            tiling: Tiling::Auto,
            shuffles_in_eights: Arc::default(),
        }
    }

    pub(crate) fn with_kernel(&self, kernel: Kernel) -> Self {
        Self { kernel, ..self.clone() }
    }

    /// The first call may run a check on the device, and wait for it.
    pub(crate) fn hardware(&self) -> Result<Hardware> {
        let hardware = Hardware {
            runtime: self.runtime.clone(),
            tiling: self.tiling,
            shuffles_in_eights: false,
        };
        let reports_eights = self.runtime.capabilities().subgroup_sizes == Some(8..=8);
        if !hardware.is_software() || !reports_eights {
            return Ok(hardware);
        }
        let shuffles_in_eights = match self.shuffles_in_eights.get() {
            Some(&known) => known,
            None if self.runtime.is_trusted => true,
            None => {
                // Only native devices report subgroups, and those can be waited for.
                let found = pollster::block_on(self.probe_shuffles())?;
                *self.shuffles_in_eights.get_or_init(|| found)
            }
        };
        Ok(Hardware { shuffles_in_eights, ..hardware })
    }

    /// Lavapipe reports subgroups of eight even where its registers have another width.
    async fn probe_shuffles(&self) -> Result<bool> {
        let runtime = self.runtime.for_own_work();
        let pipeline =
            runtime.pipeline(Shader::new("kernels/shuffle_probe").buffer("verdicts", true))?;
        let verdicts = runtime.allocate("verdicts", Layout::new(Element::U32, [8]))?;
        let (mut commands, grid) = (Commands::new(&runtime), Grid { workgroups: 1, work: 1 });
        commands.dispatch(&pipeline, &Params::default(), grid, |_| {
            Resource::whole(verdicts.buffer())
        })?;
        runtime.submit(&commands).await?;
        Ok(runtime.download::<ndarray::Ix1>(&verdicts).await?.iter().all(|&verdict| verdict == 1.0))
    }
}
