//! Linear maps and a layer on matrices.

use pollster::block_on;
use wgpu_attention::{
    Element, HostTensor, Layer, LayerCall, LayerWeights, Layout, Linear, LinearWeights, Tiling,
};

use super::{AUTO, halves};
use crate::support::{assert_close, full_engine, noise, tolerance};

#[test]
#[ignore = "needs cooperative matrices"]
fn linear_maps_are_as_exact_as_in_f32() {
    let engine = AUTO.with_tiling(Tiling::Matrix);
    for [rows, inner, columns] in [[150, 100, 72], [33, 8, 200]] {
        let [input, weight, bias] =
            [halves(&[rows, inner], 1), halves(&[columns, inner], 2), halves(&[columns], 3)];
        let expected = ndarray::ArrayD::from_shape_fn(vec![rows, columns], |at| {
            let product =
                |n| f64::from(input.values()[[at[0], n]]) * f64::from(weight.values()[[at[1], n]]);
            (0..inner).map(product).sum::<f64>() + f64::from(bias.values()[[at[1]]])
        });
        let [input, weight, bias] =
            [input, weight, bias].map(|array| engine.upload(array).unwrap());
        let output = engine.allocate(Layout::new(Element::F32, [rows, columns])).unwrap();
        let linear =
            Linear::new(&engine, &LinearWeights::new(weight).with_bias(bias), &input, &output)
                .unwrap();
        block_on(engine.submit(&linear.recording(&input, &output).unwrap())).unwrap();
        assert_close("output", &block_on(engine.download(&output)).unwrap(), &expected, 5e-5);
    }
    let mut tiled = engine.shaders().into_iter().filter(|(name, _)| name.ends_with("linear_tiled"));
    assert!(tiled.any(|(_, source)| source.contains("coopMultiplyAdd") && source.contains("bias")));
}

#[test]
#[ignore = "needs cooperative matrices"]
fn a_half_precision_layer_runs_on_matrices() {
    let [(found, tiles), (expected, _)] =
        [AUTO.with_tiling(Tiling::Matrix), full_engine()].map(|engine| {
            let [q, k, v, out] = [1, 2, 3, 4].map(|seed| {
                let weight = HostTensor::from(noise(&[64, 64], seed) / 10.0).cast(Element::F16);
                LinearWeights::new(engine.upload(weight).unwrap())
            });
            let x = engine.upload(halves(&[1, 90, 64], 5)).unwrap();
            let y = engine.allocate(*x.layout()).unwrap();
            let (layer, weights) =
                (Layer::full(64, 2).causal(true), LayerWeights::new(q, k, v, out));
            let plan = engine.plan_layer(&layer, &weights, &LayerCall::new(&x, &y)).unwrap();
            block_on(engine.submit(&plan.recording(LayerCall::new(&x, &y)).unwrap())).unwrap();
            (block_on(engine.download(&y)).unwrap(), plan.attention().tiles())
        });
    assert_eq!(tiles, ["matrix"]);
    assert_close("output", &found, &expected, tolerance(Element::F16));
}
