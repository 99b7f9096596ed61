//! Plans of the backward pass.

use std::marker::PhantomData;

use super::{Engine, Recording, Runner, Tensor, Tensors};
use crate::error::Result;
use crate::ops;
use crate::ops::BackwardCall;
use crate::spec::{Attention, Gradients, Inputs, OutputGradients, Outputs};
use crate::tensor::Layout;

/// The backward pass of a call, to be recorded any number of times.
///
/// It recomputes the weights from the inputs and from what the forward pass wrote, and the same
/// tensors always give the same bits. Each recording follows one forward pass, with that pass's
/// buffers, strides, batch and dropout seed. It also says which gradients it adds to.
#[derive(Debug)]
pub struct BackwardPlan<R>(ops::BackwardPlan, PhantomData<R>);

/// All that one forward pass read and wrote, for its backward pass: its description, its tensors, its
/// batch and its dropout seed. It copies no tensor, so leave those as the pass left them.
///
/// A backward pass is refused before the forward pass has been encoded, and after a later attention,
/// layer or merge of this engine has written over one of the tensors.
#[derive(Clone, Debug)]
pub struct Saved<R>(pub(super) ops::Saved, pub(super) PhantomData<R>);

impl<R: Runner> Engine<R> {
    /// As [`record`](Self::record), with what the call saves for
    /// [`record_backward`](Self::record_backward). If `outputs` have no statistics, it allocates some.
    pub fn record_saving(
        &self,
        attention: &Attention,
        inputs: &Tensors<R>,
        outputs: &Outputs<Tensor<R>>,
    ) -> Result<(Recording<R>, Saved<R>)> {
        let (commands, saved) =
            self.0.saving(attention, inputs.views(), outputs.map(Tensor::view))?;
        Ok((Recording::new(&self.0.runtime, commands), Saved(saved, PhantomData)))
    }

    /// What a forward pass saved, from copies of its tensors, for an application that keeps them in host
    /// memory between the passes.
    ///
    /// `attention` and `inputs`, with their batch and seed, must be those of that pass, and `outputs`
    /// must hold its output and its statistics. Nothing can check that here.
    pub fn restore_saved(
        &self,
        attention: &Attention,
        inputs: &Tensors<R>,
        outputs: &Outputs<Tensor<R>>,
    ) -> Result<Saved<R>> {
        let (inputs, outputs) = (inputs.views(), outputs.map(Tensor::view));
        Ok(Saved(ops::Saved::restored(&self.0.runtime, attention, inputs, outputs)?, PhantomData))
    }

    /// Records a backward pass with no plan in the caller's hands, as [`record`](Self::record) does.
    pub fn record_backward(
        &self,
        saved: &Saved<R>,
        output_gradients: &OutputGradients<Tensor<R>>,
        gradients: &Gradients<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let (given, wanted) = (output_gradients.map(Tensor::view), gradients.map(Tensor::view));
        Ok(Recording::new(&self.0.runtime, self.0.backward(&saved.0, &given, &wanted)?))
    }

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
    ) -> Result<BackwardPlan<R>> {
        let call = BackwardCall { inputs, outputs, output_gradients, gradients };
        Ok(BackwardPlan(ops::BackwardPlan::new(&self.0, attention, &call)?, PhantomData))
    }
}

impl<R: Runner> BackwardPlan<R> {
    /// Adds the pass to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing. Gradients may share a buffer with other tensors, but no byte.
    pub fn encode(
        &self,
        encoder: &mut R::Encoder,
        saved: &Saved<R>,
        output_gradients: &OutputGradients<Tensor<R>>,
        gradients: &Gradients<Tensor<R>>,
    ) -> Result<()> {
        self.recording(saved, output_gradients, gradients)?.encode(encoder)
    }

    /// The pass as a recording, which can be joined to others or submitted in slices.
    pub fn recording(
        &self,
        saved: &Saved<R>,
        output_gradients: &OutputGradients<Tensor<R>>,
        gradients: &Gradients<Tensor<R>>,
    ) -> Result<Recording<R>> {
        let (given, wanted) = (output_gradients.map(Tensor::view), gradients.map(Tensor::view));
        Ok(Recording::new(&self.0.plan.runtime, self.0.after(&saved.0, &given, &wanted)?))
    }

    /// The family of the kernels that run: `software`, `portable` or `matrix`.
    pub fn tiles(&self) -> Vec<&'static str> {
        self.0.plan.families()
    }

    /// The device memory that the pass needs beyond its tensors, at its latest lengths: scratch
    /// memory, which the engine holds, and the schedule, which the plan holds.
    pub fn scratch_bytes(&self) -> u64 {
        self.0.scratch_bytes()
    }
}
