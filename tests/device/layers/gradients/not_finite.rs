//! NaN in one document shows in the gradients of the weights, and spares the other documents' tokens.

use ndarray::{Array2, s};
use wgpu_attention::{Attention, Element, GradientOf, Projection};

use super::problem::{Problem, saved};
use crate::layers::host::HostLayer;
use crate::layers::{download, run};
use crate::support::{assert_alike, both_tilings, tolerance};

#[test]
fn in_a_token_and_in_the_gradient_of_one() {
    let ids = Array2::from_shape_fn((1, 30), |(_, token)| (token / 10) as i64);
    let host =
        HostLayer { segment_ids: Some(ids), ..HostLayer::new(Attention::new().causal(true)) };
    let clean = Problem::new(host, 1, 30);
    let (mut in_token, mut in_gradient) = (clean.clone(), clean);
    in_token.input[[0, 15, 1]] = f32::NAN;
    in_gradient.grad_output[[0, 15, 1]] = f32::NAN;
    for (problem, spoiled) in [(in_token, 10..20_usize), (in_gradient, 10..16)] {
        let expected = problem.expected();
        let of_tokens = expected[&GradientOf::Input].slice(s![0, .., 0]);
        assert!(
            of_tokens.indexed_iter().all(|(token, own)| own.is_nan() == spoiled.contains(&token))
        );
        assert!(expected[&GradientOf::Weight(Projection::Output)].iter().any(|own| own.is_nan()));
        for engine in &both_tilings() {
            let (call, (gradients, tensors)) =
                (problem.call(engine), problem.gradients(engine, &expected));
            let (layer, weights) = (problem.host.layer(), problem.host.weights(engine));
            let plan = engine.plan_layer_backward(&layer, &weights, &call, &gradients).unwrap();
            run(engine, plan.recording(&saved(engine, &layer, &weights, call), &gradients));
            for (tensor, (of, expected)) in tensors.iter().zip(&expected) {
                let found = download(engine, tensor);
                assert_alike(&format!("{of:?}"), &found, expected, 2.0 * tolerance(Element::F32));
            }
        }
    }
}
