//! What a forward pass leaves for its backward pass.

use std::sync::Arc;

use super::{BackwardCall, BackwardPlan, Plan};
use crate::call::STATISTICS;
use crate::error::{Error, Result};
use crate::runtime::{Commands, Intact, Runtime, View};
use crate::spec::{Attention, Gradients, Inputs, OutputGradients, Outputs};

#[derive(Clone, Debug)]
pub(crate) struct Saved {
    pub(super) attention: Attention,
    inputs: Inputs<View>,
    outputs: Outputs<View>,
    intact: Arc<Intact>,
}

impl Plan {
    /// A call on the application's tensors, whose outputs may be those that another call saved.
    pub(crate) fn forward(
        &self,
        inputs: &Inputs<View>,
        outputs: &Outputs<View>,
    ) -> Result<Commands> {
        Ok(self.runtime.noting_writes(self.commands(inputs, outputs)?, outputs.all(), None))
    }

    pub(crate) fn saving(
        &self,
        inputs: Inputs<View>,
        outputs: Outputs<View>,
    ) -> Result<(Commands, Saved)> {
        let saved = Saved::new(&self.runtime, self.attention(), inputs, outputs)?;
        let commands = self.commands(&saved.inputs, &saved.outputs)?;
        let (written, readied) = (saved.outputs.all(), Some(saved.intact.clone()));
        Ok((self.runtime.noting_writes(commands, written, readied), saved))
    }
}

impl Saved {
    fn new(
        runtime: &Runtime,
        attention: &Attention,
        inputs: Inputs<View>,
        outputs: Outputs<View>,
    ) -> Result<Self> {
        inputs.check_backward()?;
        let statistics = outputs.needed_statistics(STATISTICS)?;
        let read = inputs.iter().map(|(input, view)| (input.name(), view));
        let read = read.chain(outputs.named().take(1)).chain([(STATISTICS, statistics)]);
        let intact = runtime.keep_intact(read);
        Ok(Self { attention: attention.clone(), inputs, outputs, intact })
    }

    /// Of a forward pass that has already run, on tensors with the same contents.
    pub(crate) fn restored(
        runtime: &Runtime,
        attention: &Attention,
        inputs: Inputs<View>,
        outputs: Outputs<View>,
    ) -> Result<Self> {
        Self::new(runtime, attention, inputs, outputs).inspect(|saved| saved.intact.make_ready())
    }

    pub(super) fn call<'a>(
        &'a self,
        output_gradients: &'a OutputGradients<View>,
        gradients: &'a Gradients<View>,
    ) -> BackwardCall<'a, View> {
        BackwardCall { inputs: &self.inputs, outputs: &self.outputs, output_gradients, gradients }
    }
}

impl BackwardPlan {
    pub(crate) fn after(
        &self,
        saved: &Saved,
        output_gradients: &OutputGradients<View>,
        gradients: &Gradients<View>,
    ) -> Result<Commands> {
        if saved.attention != *self.plan.attention() {
            let expected = "a forward pass of the Attention that this pass was planned for";
            return Err(Error::value("saved", expected, "one of another"));
        }
        Ok(self.commands(&saved.call(output_gradients, gradients))?.in_turn(saved.intact.clone()))
    }
}
