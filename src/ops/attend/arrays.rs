//! ndarray in, ndarray out.

use ndarray::ArrayD;

use crate::call::{LSE, OUTPUT, STATISTICS, WEIGHTS};
use crate::error::Result;
use crate::ops::{BackwardCall, BackwardPlan, Context, Plan, Reuse};
use crate::runtime::View;
use crate::spec::{
    Arrays, Attended, Attention, Gradients, Input, Inputs, OutputGradients, Outputs,
};
use crate::tensor::{Element, HostTensor, Layout};

impl Context {
    /// Uploads the arrays, runs the call in slices, and reads the results back.
    pub(crate) async fn attend(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        with_weights: bool,
    ) -> Result<Attended> {
        let (runtime, (shape, inputs)) = (&self.runtime, attention.shape_of_arrays(arrays)?);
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

    /// Uploads the arrays, runs both passes in slices, and reads the wanted gradients back.
    pub(crate) async fn gradients(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        output_gradients: &OutputGradients<HostTensor<'_>>,
        wanted: &[Input],
    ) -> Result<Gradients<ArrayD<f32>>> {
        let (runtime, (shape, layouts)) = (&self.runtime, attention.shape_of_arrays(arrays)?);
        layouts.check_backward()?;
        output_gradients.layouts()?.check(&shape)?;
        wanted.iter().try_for_each(|&input| layouts.wanted(input).map(drop))?;
        attention.needed_seed(arrays.dropout_seed)?;
        attention.custom.check_derivative()?;
        let prepared = runtime.watch(|| {
            let output = Layout::new(layouts.required(Input::Q).element(), shape.output());
            let statistics = Layout::new(Element::F32, shape.statistics());
            let outputs = Outputs::new(runtime.allocate(OUTPUT, output)?);
            let outputs = &outputs.with_statistics(runtime.allocate(STATISTICS, statistics)?);
            let gradients = wanted.iter().try_fold(Gradients::new(), |all, &input| {
                Ok(all.with(
                    input,
                    runtime.allocate(input.gradient_name(), *layouts.required(input))?,
                ))
            })?;
            let inputs = &self.upload_all(arrays)?;
            let output_gradients =
                &output_gradients.try_map(|name, array| runtime.upload(name, array))?;
            let call = BackwardCall { inputs, outputs, output_gradients, gradients: &gradients };
            let forward = Plan::new(self, attention, inputs, outputs, Reuse::Never)?
                .commands(inputs, outputs)?;
            let backward = BackwardPlan::new(self, attention, &call)?.commands(&call)?;
            Ok((forward.then(backward), gradients))
        });
        let (commands, gradients) = prepared.await?;
        runtime.submit(&commands).await?;
        drop(commands);
        let mut found = Gradients::new();
        for (input, gradient) in gradients.iter() {
            found = found.with(input, runtime.download(gradient).await?);
        }
        Ok(found)
    }

    pub(crate) fn upload_all(&self, arrays: &Arrays<'_>) -> Result<Inputs<View>> {
        arrays.layouts()?;
        arrays.try_map(|input, array| self.runtime.upload(input, array))
    }
}
