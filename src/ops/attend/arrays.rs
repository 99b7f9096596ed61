//! ndarray in, ndarray out.

use crate::call::{LSE, OUTPUT, WEIGHTS};
use crate::error::Result;
use crate::ops::{Context, Plan, Reuse};
use crate::runtime::View;
use crate::spec::{Arrays, Attended, Attention, Input, Inputs, Outputs};
use crate::tensor::{Element, Layout};

impl Context {
    /// Uploads the arrays, runs the call in slices, and reads the results back.
    pub(crate) async fn attend(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        with_weights: bool,
    ) -> Result<Attended> {
        let (runtime, inputs) = (&self.runtime, arrays.layouts()?);
        let shape = attention.shape(&inputs)?;
        let output = Layout::new(inputs.required(Input::Q).element(), shape.output());
        let lse = Layout::new(Element::F32, shape.lse());
        let weights = with_weights.then(|| shape.weights()).transpose()?;
        let weights = weights.map(|shape| Layout::new(Element::F32, shape));
        let prepared = runtime.watch(|| {
            // What cannot be allocated is refused before any time goes into its schedule.
            let outputs = Outputs::new(runtime.allocate(OUTPUT, output)?);
            let layouts = Outputs { weights, ..Outputs::new(output).with_lse(lse) };
            let plan = Plan::new(self, attention, &inputs, &layouts, Reuse::Never)?;
            let lse = runtime.allocate(LSE, lse)?;
            let weights = weights.map(|layout| runtime.allocate(WEIGHTS, layout)).transpose()?;
            let outputs = Outputs { weights, ..outputs.with_lse(lse.clone()) };
            Ok((plan.commands(&self.upload_all(arrays)?, &outputs)?, outputs, lse))
        });
        let (commands, outputs, lse) = prepared.await?;
        runtime.submit(&commands).await?;
        drop(commands);
        let weights = match outputs.weights() {
            Some(weights) => Some(runtime.download(weights).await?),
            None => None,
        };
        let output = runtime.download(outputs.output()).await?;
        Ok(Attended { output, lse: runtime.download(&lse).await?, weights })
    }

    pub(crate) fn upload_all(&self, arrays: &Arrays<'_>) -> Result<Inputs<View>> {
        arrays.layouts()?;
        arrays.try_map(|input, array| self.runtime.upload(input, array))
    }
}
