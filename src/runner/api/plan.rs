//! Plans of attention.

use std::sync::Arc;

use super::{Engine, Kernel, Recording, Tensor, Tensors, wgpu};
use crate::error::Result;
use crate::ops;
use crate::ops::Reuse;
use crate::spec::{Attention, Inputs, Outputs};
use crate::tensor::Layout;

/// A call that has been checked, compiled and scheduled, to be recorded any number of times.
///
/// Each recording brings its own buffers, offsets, strides and lengths. What stays as planned is
/// which tensors there are, their element types and head sizes, and whether they can be read four
/// elements at a time (see [`Layout`]). Other lengths are scheduled anew, and never compile.
#[derive(Debug)]
pub struct Plan {
    pub(super) compiled: Arc<ops::Plan>,
}

impl Engine {
    /// Checks a call, compiles what it may need and schedules it. `T` is [`Layout`] or [`Tensor`].
    ///
    /// Tile sizes suit the planned lengths, so plan with the largest that are usual. Shaders are
    /// shared between plans: another seed or other global tokens cost only their schedule.
    pub fn plan<T: AsRef<Layout>>(
        &self,
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
    ) -> Result<Plan> {
        Ok(Plan {
            compiled: Arc::new(ops::Plan::new(
                &self.context,
                attention,
                inputs,
                outputs,
                Reuse::OnCaches,
            )?),
        })
    }
}

impl Plan {
    /// Adds the call to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing. Outputs may share a buffer with inputs, but no byte.
    pub fn encode(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        inputs: &Tensors,
        outputs: &Outputs<Tensor>,
    ) -> Result<()> {
        self.recording(inputs, outputs)?.encode(encoder)
    }

    /// The call as a recording, which can be joined to others or submitted in slices.
    pub fn recording(&self, inputs: &Tensors, outputs: &Outputs<Tensor>) -> Result<Recording> {
        let commands = self
            .compiled
            .commands(&inputs.map(|_, tensor| tensor.view()), &outputs.map(Tensor::view))?;
        Ok(Recording::new(&self.compiled.runtime, commands))
    }

    /// The kernel that runs: never [`Kernel::Auto`].
    pub fn kernel(&self) -> Kernel {
        self.compiled.kernel()
    }

    /// The families of the kernels that run at the latest lengths: `software`, `portable`,
    /// `decoding`, `matrix` or `staged`. Global rows can take another than the other rows.
    pub fn tiles(&self) -> Vec<&'static str> {
        self.compiled.families()
    }

    /// The device memory that the call needs beyond its inputs and outputs, at its latest lengths:
    /// scratch memory, which the engine holds, and the schedule, which the plan holds.
    pub fn scratch_bytes(&self) -> u64 {
        self.compiled.scratch_bytes()
    }
}
