//! ndarray in, ndarray out.

use ndarray::{Array, Dimension};

use super::call::{LSE, OUTPUT, WEIGHTS};
use super::{Engine, Tensor};
use crate::{Arrays, Attended, Attention, Element, Error, Input, Layout, Outputs, Result};

impl Engine {
    /// Uploads the arrays, runs the call in slices, and reads the results back. The output is
    /// rounded to the element type of `q`. Natively it waits for the device on the calling thread.
    ///
    /// ```
    /// use wgpu_attention::{Arrays, Attention, Engine, ndarray::Array3};
    ///
    /// # pollster::block_on(async {
    /// let engine = Engine::open().await?;
    /// let x = Array3::<f32>::ones((2, 10, 8));
    /// let attended = engine.attend(&Attention::new().causal(true), &Arrays::new(&x, &x, &x)).await?;
    /// assert_eq!(attended.output.dim(), (1, 2, 10, 8));
    /// # Ok::<(), wgpu_attention::Error>(()) }).unwrap();
    /// ```
    pub async fn attend(&self, attention: &Attention, arrays: &Arrays<'_>) -> Result<Attended> {
        self.attend_arrays(attention, arrays, false).await
    }

    /// As [`attend`](Self::attend), on the staged kernel, with the weights.
    pub async fn attend_with_weights(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
    ) -> Result<Attended> {
        self.attend_arrays(attention, arrays, true).await
    }

    /// As [`attend`](Self::attend), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn attend_blocking(&self, attention: &Attention, arrays: &Arrays<'_>) -> Result<Attended> {
        pollster::block_on(self.attend(attention, arrays))
    }

    async fn attend_arrays(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        with_weights: bool,
    ) -> Result<Attended> {
        let inputs = arrays.layouts()?;
        let shape = attention.shape(&inputs)?;
        let output = Layout::new(inputs.required(Input::Q).element(), shape.output());
        let lse = Layout::new(Element::F32, shape.lse());
        let weights = with_weights.then(|| shape.weights()).transpose()?;
        let weights = weights.map(|shape| Layout::new(Element::F32, shape));
        let prepared = self.watch(|| {
            // What cannot be allocated is refused before any time goes into its schedule.
            let outputs = Outputs::new(self.allocate_as(OUTPUT, output)?);
            let plan =
                self.plan(attention, &inputs, &Outputs { output, lse: Some(lse), weights })?;
            let lse = self.allocate_as(LSE, lse)?;
            let weights = weights.map(|layout| self.allocate_as(WEIGHTS, layout)).transpose()?;
            let outputs = Outputs { weights, ..outputs.with_lse(lse.clone()) };
            Ok((plan.recording(&self.upload_all(arrays)?, &outputs)?, outputs, lse))
        });
        let (recording, outputs, lse) = prepared.await?;
        self.submit(&recording).await?;
        drop(recording);
        let weights = match outputs.weights() {
            Some(weights) => Some(self.download_as(weights).await?),
            None => None,
        };
        let output = self.download_as(outputs.output()).await?;
        Ok(Attended { output, lse: self.download_as(&lse).await?, weights })
    }

    pub(super) async fn download_as<D: Dimension>(&self, tensor: &Tensor) -> Result<Array<f32, D>> {
        let array = self.download(tensor).await?;
        array.into_dimensionality().map_err(|error| Error::shape("tensor", "another rank", error))
    }
}
