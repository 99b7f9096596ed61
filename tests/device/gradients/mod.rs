//! The backward pass and dropout give the reference's results.

mod bad_input;
mod edges;
pub(crate) mod properties;
mod saved;

use ndarray::ArrayD;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Gradients, HostTensor, OutputGradients, reference,
};

use crate::support::{assert_close, noise, tolerance};

/// Noise in the shapes of a call's output and `lse`.
pub(crate) fn output_gradients(
    attention: &Attention,
    arrays: &Arrays<'_>,
) -> OutputGradients<HostTensor<'static>> {
    let shape = attention.shape(&arrays.layouts().unwrap()).unwrap();
    OutputGradients::new(noise(&shape.output(), 91)).with_lse(noise(&shape.lse(), 92))
}

/// Finds every gradient of a call on f32 arrays, and compares it with the reference.
#[track_caller]
pub(crate) fn assert_gradients(
    engine: &Engine,
    attention: &Attention,
    arrays: &Arrays<'_>,
    given: &OutputGradients<HostTensor<'_>>,
) -> Gradients<ArrayD<f32>> {
    let expected =
        reference::gradients(attention, arrays, given, &arrays.differentiable()).unwrap();
    assert_gradients_are(engine, attention, arrays, given, &expected, Element::F32)
}

/// The same, for gradients that are known, within the tolerance of a type.
#[track_caller]
pub(crate) fn assert_gradients_are(
    engine: &Engine,
    attention: &Attention,
    arrays: &Arrays<'_>,
    given: &OutputGradients<HostTensor<'_>>,
    expected: &Gradients<ArrayD<f64>>,
    element: Element,
) -> Gradients<ArrayD<f32>> {
    let wanted = arrays.differentiable();
    let found = engine.gradients_blocking(attention, arrays, given, &wanted).unwrap();
    for (input, expected) in expected.iter() {
        let allowed = 2.0 * tolerance(element);
        assert_close(input.name(), found.get(input).unwrap(), expected, allowed);
    }
    found
}
