//! The two passes of a call. Nothing stays on the device between them but the engine's plans.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use wgpu_attention::{
    Attention, Engine, Error, Gradients, Mismatch, OutputGradients, Outputs, Result, Tensors, case,
};

use crate::array::Array;
use crate::device::with_engine;

type Named = BTreeMap<String, Array>;

/// Whether the tensor of this name goes to the device as it is, and has a gradient.
#[pyfunction]
pub(crate) fn holds_numbers(name: &str) -> bool {
    case::input_of_numbers(name).is_some()
}

/// Fills the output and the statistics.
#[pyfunction]
pub(crate) fn attend(
    py: Python<'_>,
    description: &str,
    inputs: Named,
    mut output: Array,
    mut statistics: Array,
) -> PyResult<()> {
    with_engine(py, |engine| {
        let (attention, inputs) = upload_call(engine, description, &inputs)?;
        attention.shape(&inputs)?;
        let attended = output.allocate(engine, "the output")?;
        let peaks_and_sums = statistics.allocate(engine, "the statistics")?;
        let outputs = Outputs::new(attended.clone()).with_statistics(peaks_and_sums.clone());
        engine.submit_blocking(&engine.record(&attention, &inputs, &outputs)?)?;
        drop(inputs);
        output.download(engine, &attended)?;
        statistics.download(engine, &peaks_and_sums)
    })
}

/// Fills the `gradients` of inputs. `results` are the output and the statistics from `attend`, and
/// `given` the gradients of the output and of lse.
#[pyfunction]
pub(crate) fn differentiate(
    py: Python<'_>,
    description: &str,
    inputs: Named,
    results: (Array, Array),
    given: (Array, Option<Array>),
    mut gradients: Named,
) -> PyResult<()> {
    with_engine(py, |engine| {
        let (attention, inputs) = upload_call(engine, description, &inputs)?;
        let outputs = Outputs::new(results.0.upload(engine, "the output")?)
            .with_statistics(results.1.upload(engine, "the statistics")?);
        let saved = engine.restore_saved(&attention, &inputs, &outputs)?;

        let mut output_gradients = OutputGradients::new(given.0.upload(engine, "grad_output")?);
        if let Some(lse) = &given.1 {
            output_gradients = output_gradients.with_lse(lse.upload(engine, "grad_lse")?);
        }
        let (mut wanted, mut downloads) = (Gradients::new(), Vec::new());
        for (name, array) in &mut gradients {
            let input = case::input_of_numbers(name).ok_or_else(|| {
                let expected = "a tensor that needs no gradient, since it gets none";
                Error::Value(Mismatch::new(name, expected, "one that requires it"))
            })?;
            let tensor = array.allocate(engine, name)?;
            wanted = wanted.with(input, &tensor);
            downloads.push((array, tensor));
        }
        engine.submit_blocking(&engine.record_backward(&saved, &output_gradients, &wanted)?)?;
        drop((inputs, outputs, saved, output_gradients, wanted));
        downloads.into_iter().try_for_each(|(array, tensor)| array.download(engine, &tensor))
    })
}

/// Numbers keep their type and their strides. The reader of case files checks and converts the rest.
fn upload_call(engine: &Engine, description: &str, arrays: &Named) -> Result<(Attention, Tensors)> {
    let (mut numbers, mut rest) = (Vec::new(), Vec::new());
    for (name, array) in arrays {
        if holds_numbers(name) {
            numbers.push((name, array.upload(engine, name)?));
        } else {
            rest.push((name, array.stored(name)?));
        }
    }
    let file = safetensors::serialize(rest, None);
    let file = file.map_err(|error| Error::Format(error.to_string()))?;
    case::assemble(description, &numbers, None, &file, |array| engine.upload(array))
}
