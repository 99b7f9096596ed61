//! The forward pass on matrices, and when it is chosen.

use proptest::prelude::*;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, HostTensor, Layout, Outputs, Tiling, reference,
};

use super::{AUTO, calls_on_matrices, halves, pinned, rounded_vectors, sparse_call};
use crate::drawn::with_stray;
use crate::properties::{STRAYS_IN, check};
use crate::support::{assert_close, full_engine, seeded, tolerance};

fn tiles(
    engine: &Engine,
    attention: &Attention,
    arrays: &Arrays<'_>,
    output: Element,
) -> Vec<&'static str> {
    let layouts = arrays.layouts().unwrap();
    let output = Layout::new(output, attention.shape(&layouts).unwrap().output());
    engine.plan(attention, &layouts, &Outputs::new(output)).unwrap().tiles()
}

#[track_caller]
fn assert_right(engine: &Engine, name: &str, attention: &Attention, arrays: &Arrays<'_>) {
    let found = engine.attend_blocking(attention, arrays).unwrap();
    let expected = reference::attend(attention, arrays).unwrap();
    assert_close(name, &found.output, &expected.output, tolerance(Element::F16));
    assert_close(name, &found.lse, &expected.lse, tolerance(Element::F32));
}

#[test]
#[ignore = "needs cooperative matrices"]
fn vectors_rounded_to_f16() {
    let (engine, mut on_matrices) = (AUTO.with_tiling(Tiling::Matrix), 0);
    rounded_vectors(&["models", "edges", "schemes"], |name, case, arrays| {
        let shape = case.shape();
        let took_matrices =
            tiles(&engine, case.attention(), &arrays, Element::F16).contains(&"matrix");
        assert_eq!(took_matrices, shape.queries * shape.heads / shape.key_heads > 8, "{name}");
        on_matrices += usize::from(took_matrices);
        assert_right(&engine, name, case.attention(), &arrays);
    });
    assert!(on_matrices > 0);
}

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_each_configuration_is_right() {
    let (sparse, arrays) = sparse_call(32);
    for name in ["side 8, 64 keys", "side 8, 32 keys, tall", "side 16, 32 keys, tall"] {
        let engine = pinned(name);
        assert!(engine.configurations("matrix", 32).unwrap().contains(&name), "{name}");
        assert_right(&engine, name, &sparse, &arrays);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_calls(drawn in calls_on_matrices()) {
        check(&AUTO.with_tiling(Tiling::Matrix), &drawn, false);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_calls_with_nan_or_infinity(drawn in with_stray(calls_on_matrices(), STRAYS_IN)) {
        check(&AUTO.with_tiling(Tiling::Matrix), &drawn, false);
    }
}

#[test]
#[ignore = "needs cooperative matrices"]
fn enabling_the_feature_is_enough_where_the_output_is_f16() {
    let arrays =
        Arrays::new(halves(&[2, 200, 32], 1), halves(&[2, 200, 32], 2), halves(&[2, 200, 32], 3));
    let causal = Attention::new().causal(true);
    assert_eq!(tiles(&AUTO, &causal, &arrays, Element::F16), ["matrix"]);
    assert_right(&AUTO, "output", &causal, &arrays);
    assert_ne!(tiles(&AUTO, &causal, &arrays, Element::F32), ["matrix"]);
    assert_eq!(tiles(&AUTO.with_tiling(Tiling::Gpu), &causal, &arrays, Element::F16), ["portable"]);
}

/// Most GPUs have this side. Lavapipe runs it too, though it lists only the other.
#[test]
#[ignore = "needs cooperative matrices"]
fn matrices_of_side_16() {
    let engine = pinned("side 16, 32 keys");
    // The check on the device has compiled this very shader, and that of a linear map.
    let (sparse, arrays) = sparse_call(32);
    assert_right(&engine, "output", &sparse, &arrays);
    assert!(engine.shaders().iter().any(|(_, source)| source.contains("coop_mat16x16")));
    assert_eq!(engine.configurations("matrix", 32).unwrap()[0], "side 16, 32 keys");
}

#[test]
#[ignore = "needs cooperative matrices"]
fn faint_keys_count_beside_a_dominant_one() {
    let keys = 20_000;
    let k =
        ndarray::Array2::from_shape_fn((keys, 32), |at| if at == (0, 0) { 17.5_f32 } else { 0.0 });
    let v = ndarray::Array2::from_shape_fn(
        (keys, 32),
        |(key, _)| if key == 0 { 0.0_f32 } else { 1000.0 },
    );
    let [q, k, v] = [ndarray::Array2::ones((9, 32)), k, v]
        .map(|array| HostTensor::from(array).cast(Element::F16));
    assert_right(
        &AUTO.with_tiling(Tiling::Matrix),
        "output",
        &Attention::new().scale(1.0),
        &Arrays::new(q, k, v),
    );
}

#[test]
fn a_device_without_matrices_refuses_their_tiling() {
    let x = halves(&[20, 16], 1);
    let outcome = full_engine()
        .with_tiling(Tiling::Matrix)
        .attend_blocking(&Attention::new(), &Arrays::new(&x, &x, &x));
    assert!(
        matches!(&outcome, Err(wgpu_attention::Error::Limit(why)) if why.expected.contains("matrices"))
    );
}
