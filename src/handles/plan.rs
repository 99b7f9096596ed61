//! Plans of attention.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Engine, Recording, Runner, Saved, Tensor, Tensors};
use crate::error::Result;
use crate::kernels::Kernel;
use crate::ops;
use crate::ops::Reuse;
use crate::spec::{Attention, Inputs, Outputs};
use crate::tensor::Layout;

/// A call that has been checked, compiled and scheduled, to be recorded any number of times.
///
/// Each recording brings its own buffers, offsets, strides and batch. What stays as planned is
/// which tensors there are, their element types and head sizes, and whether they can be read four
/// elements at a time (see [`Layout`]). Other lengths are scheduled anew, and never compile.
#[derive(Debug)]
pub struct Plan<R>(pub(super) Arc<ops::Plan>, pub(super) PhantomData<R>);

impl<R: Runner> Engine<R> {
    /// Records a call with no plan in the caller's hands.
    ///
    /// The engine keeps its recent plans. The first call of its kind compiles shaders, and the first
    /// at its sizes is scheduled. For calls that must never compile, make a [`Plan`].
    pub fn record(
        &self,
        attention: &Attention,
        inputs: &Tensors<R>,
        outputs: &Outputs<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let (inputs, outputs) = (inputs.views(), outputs.map(Tensor::view));
        let plan = self.0.recent_plan(attention, &inputs, &outputs)?;
        Ok(Recording::new(&self.0.runtime, plan.forward(&inputs, &outputs)?))
    }

    /// Checks a call, compiles what it may need and schedules it. `T` is [`Layout`] or [`Tensor`].
    ///
    /// Tile sizes suit the planned lengths, so plan with the largest that are usual. Shaders are
    /// shared between plans: another seed or other global tokens cost only their schedule.
    pub fn plan<T: AsRef<Layout>>(
        &self,
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
    ) -> Result<Plan<R>> {
        let plan = ops::Plan::new(&self.0, attention, inputs, outputs, Reuse::OnCaches)?;
        Ok(Plan(Arc::new(plan), PhantomData))
    }
}

impl<R: Runner> Plan<R> {
    /// Adds the call to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing. Outputs may share a buffer with inputs, but no byte.
    pub fn encode(
        &self,
        encoder: &mut R::Encoder,
        inputs: &Tensors<R>,
        outputs: &Outputs<Tensor<R>>,
    ) -> Result<()> {
        self.recording(inputs, outputs)?.encode(encoder)
    }

    /// The call as a recording, which can be joined to others or submitted in slices.
    pub fn recording(
        &self,
        inputs: &Tensors<R>,
        outputs: &Outputs<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let commands = self.0.forward(&inputs.views(), &outputs.map(Tensor::view))?;
        Ok(Recording::new(&self.0.runtime, commands))
    }

    /// As [`recording`](Self::recording), with what the call saves for its
    /// [backward pass](super::BackwardPlan). `outputs` need [statistics](Outputs::with_statistics).
    pub fn saving(
        &self,
        inputs: &Tensors<R>,
        outputs: &Outputs<Tensor<R>>,
    ) -> Result<(Recording<R>, Saved<R>)> {
        let (commands, saved) = self.0.saving(inputs.views(), outputs.map(Tensor::view))?;
        Ok((Recording::new(&self.0.runtime, commands), Saved(saved, PhantomData)))
    }

    /// The kernel that runs: never [`Kernel::Auto`].
    pub fn kernel(&self) -> Kernel {
        self.0.kernel()
    }

    /// The families of the kernels that run at the latest lengths: `software`, `portable`,
    /// `decoding`, `matrix` or `staged`. Global rows can take another than the other rows.
    pub fn tiles(&self) -> Vec<&'static str> {
        self.0.families()
    }

    /// The device memory that the call needs beyond its inputs and outputs, at its latest lengths:
    /// scratch memory, which the engine holds, and the schedule, which the plan holds.
    pub fn scratch_bytes(&self) -> u64 {
        self.0.scratch_bytes()
    }
}
