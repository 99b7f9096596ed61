//! Plans of the backward pass.

use super::{Engine, Recording, Tensor, Tensors, wgpu};
use crate::error::Result;
use crate::ops;
use crate::ops::BackwardCall;
use crate::spec::{Attention, Gradients, Inputs, OutputGradients, Outputs};
use crate::tensor::Layout;

/// The backward pass of a call, to be recorded any number of times.
///
/// It recomputes the weights from the inputs and from what the forward pass wrote, and the same
/// tensors always give the same bits. As with a [`Plan`](super::Plan), each recording brings its own
/// buffers, strides, lengths and dropout seed. It also says which gradients it adds to.
#[derive(Debug)]
pub struct BackwardPlan {
    compiled: ops::BackwardPlan,
}

impl Engine {
    /// Checks a backward pass, compiles what the wanted `gradients` need, and schedules it. `T` is
    /// [`Layout`] or [`Tensor`].
    ///
    /// `attention`, `inputs` and `outputs` are those of the forward pass, which must write its
    /// [statistics](Outputs::with_statistics). That pass may run on any kernel.
    pub fn plan_backward<T: AsRef<Layout>>(
        &self,
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
        output_gradients: &OutputGradients<T>,
        gradients: &Gradients<T>,
    ) -> Result<BackwardPlan> {
        let call = BackwardCall { inputs, outputs, output_gradients, gradients };
        Ok(BackwardPlan { compiled: ops::BackwardPlan::new(&self.context, attention, &call)? })
    }
}

impl BackwardPlan {
    /// Adds the pass to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing. Gradients may share a buffer with other tensors, but no byte.
    pub fn encode(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        inputs: &Tensors,
        outputs: &Outputs<Tensor>,
        output_gradients: &OutputGradients<Tensor>,
        gradients: &Gradients<Tensor>,
    ) -> Result<()> {
        self.recording(inputs, outputs, output_gradients, gradients)?.encode(encoder)
    }

    /// The pass as a recording, which can be joined to others or submitted in slices.
    pub fn recording(
        &self,
        inputs: &Tensors,
        outputs: &Outputs<Tensor>,
        output_gradients: &OutputGradients<Tensor>,
        gradients: &Gradients<Tensor>,
    ) -> Result<Recording> {
        let commands = self.compiled.commands(&BackwardCall {
            inputs: &inputs.map(|_, tensor| tensor.view()),
            outputs: &outputs.map(Tensor::view),
            output_gradients: &output_gradients.map(Tensor::view),
            gradients: &gradients.map(Tensor::view),
        })?;
        Ok(Recording::new(&self.compiled.plan.runtime, commands))
    }

    /// The family of the kernels that run: `software` or `portable`.
    pub fn tiles(&self) -> Vec<&'static str> {
        self.compiled.plan.families()
    }

    /// The device memory that the pass needs beyond its tensors, at its latest lengths: scratch
    /// memory, which the engine holds, and the schedule, which the plan holds.
    pub fn scratch_bytes(&self) -> u64 {
        self.compiled.scratch_bytes()
    }
}
