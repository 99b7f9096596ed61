//! Checks a large call against the reference on some of its rows.

use wgpu_attention::case::{Difference, default_tolerance};
use wgpu_attention::ndarray::{Array4, ArrayD, Axis};
use wgpu_attention::{Arrays, Attention, Gradients, HostTensor, Input, Result, reference};

use crate::passes::{Given, Passes};

/// The reference's answers.
pub(crate) struct SpotCheck {
    rows: Vec<usize>,
    /// Of those rows.
    pub(crate) output: Array4<f64>,
    /// A key's gradient is a sum over all rows. So this `grad_output` is zero outside `rows`.
    given: Option<Given<'static>>,
    pub(crate) gradients: Gradients<ArrayD<f64>>,
}

impl SpotCheck {
    pub(crate) fn new(
        attention: &Attention,
        arrays: &Arrays,
        given: Option<&Given>,
        rows: Vec<usize>,
    ) -> Result<Self> {
        let output = reference::attend_rows(attention, arrays, &rows)?.output;
        let given = given.map(|given| Given::new(only_rows(given.output(), &rows)));
        let gradients = given
            .as_ref()
            .map(|given| reference::gradients(attention, arrays, given, &arrays.differentiable()));
        Ok(Self { rows, output, gradients: gradients.transpose()?.unwrap_or_default(), given })
    }

    pub(crate) fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The worst of the differences of the latest output and of the gradients.
    pub(crate) fn difference(&self, passes: &Passes) -> Result<Difference> {
        let output = passes.outputs.output();
        let tolerance = default_tolerance(output.layout().element());
        let found = passes.download(output)?.select(Axis(2), &self.rows);
        let mut worst = Difference::between(found.view(), self.output.view().into_dyn(), tolerance);
        let Some(given) = &self.given else { return Ok(worst) };

        passes.run_backward(given)?;
        let (found, key_magnitude) = (passes.download_gradients()?, self.key_magnitude());
        for ((input, found), (_, expected)) in found.iter().zip(self.gradients.iter()) {
            let magnitude = if matches!(input, Input::K | Input::V) { key_magnitude } else { 1.0 };
            let next =
                Difference::between(found.view(), expected.view(), 2.0 * tolerance * magnitude);
            let badness = |difference: Difference| (!difference.matches(), difference.error());
            if badness(next) > badness(worst) {
                worst = next;
            }
        }
        Ok(worst)
    }

    /// At most 1. A few rows give many keys such small gradients that zeros would otherwise match.
    fn key_magnitude(&self) -> f64 {
        let gradients =
            [Input::K, Input::V].into_iter().filter_map(|input| self.gradients.get(input));
        gradients.flatten().fold(0.0_f64, |most, value| most.max(value.abs())).min(1.0)
    }
}

fn only_rows(tensor: &HostTensor, rows: &[usize]) -> HostTensor<'static> {
    let mut values = ArrayD::<f32>::zeros(tensor.values().shape());
    for &row in rows {
        values.index_axis_mut(Axis(2), row).assign(&tensor.values().index_axis(Axis(2), row));
    }
    HostTensor::from(values).cast(tensor.element())
}
