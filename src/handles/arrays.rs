//! ndarray in, ndarray out.

use std::ops::Range;

use ndarray::ArrayD;

use super::{Engine, Runner};
use crate::error::Result;
use crate::spec::{Arrays, Attended, Attention, Gradients, Input, Inspection, OutputGradients};
use crate::tensor::HostTensor;

impl<R: Runner> Engine<R> {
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
        self.0.attend(attention, arrays, false).await
    }

    /// As [`attend`](Self::attend), on the staged kernel, with the weights.
    pub async fn attend_with_weights(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
    ) -> Result<Attended> {
        self.0.attend(attention, arrays, true).await
    }

    /// As [`attend`](Self::attend), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn attend_blocking(&self, attention: &Attention, arrays: &Arrays<'_>) -> Result<Attended> {
        pollster::block_on(self.attend(attention, arrays))
    }

    /// Uploads the arrays, runs the forward and the backward pass in slices, and reads back the
    /// gradients of the `wanted` inputs. Each is rounded to the element type of its input.
    ///
    /// ```
    /// use wgpu_attention::{Arrays, Attention, Engine, Input, OutputGradients, ndarray::Array2};
    ///
    /// # pollster::block_on(async {
    /// let engine = Engine::open().await?;
    /// let x = Array2::<f32>::ones((10, 8));
    /// let (arrays, of_sum) = (Arrays::new(&x, &x, &x), OutputGradients::new(&x));
    /// let gradients = engine.gradients(&Attention::new(), &arrays, &of_sum, &[Input::V]).await?;
    /// assert!(gradients.get(Input::V).unwrap().iter().all(|slope| (slope - 1.0).abs() < 1e-5));
    /// # Ok::<(), wgpu_attention::Error>(()) }).unwrap();
    /// ```
    pub async fn gradients(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        output_gradients: &OutputGradients<HostTensor<'_>>,
        wanted: &[Input],
    ) -> Result<Gradients<ArrayD<f32>>> {
        self.0.gradients(attention, arrays, output_gradients, wanted).await
    }

    /// As [`gradients`](Self::gradients), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn gradients_blocking(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        output_gradients: &OutputGradients<HostTensor<'_>>,
        wanted: &[Input],
    ) -> Result<Gradients<ArrayD<f32>>> {
        pollster::block_on(self.gradients(attention, arrays, output_gradients, wanted))
    }

    /// The content scores, position scores and weights of some query rows, from the staged kernel.
    ///
    /// Only those rows are stored, so it also works on a long input.
    pub async fn inspect(
        &self,
        attention: &Attention,
        arrays: &Arrays<'_>,
        rows: Range<usize>,
    ) -> Result<Inspection> {
        self.0.inspect(attention, arrays, rows).await
    }
}
