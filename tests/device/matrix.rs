//! The kernels on cooperative matrices. `.ci/run matrix` runs these on a driver that has them.

use std::sync::LazyLock;

use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::case::Case;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Gradients, HostTensor, Input, Layer, LayerCall,
    LayerWeights, Layout, Linear, LinearWeights, OutputGradients, Outputs, Pattern, Position,
    Tiling, reference, wgpu,
};

use crate::drawn::{Drawn, Part, calls, on_any_lists, on_wide_lists, packed, with_stray};
use crate::gradients::properties as gradients;
use crate::properties::{STRAYS_IN, check};
use crate::support::{assert_close, full_engine, noise, seeded, tolerance};

pub(crate) static AUTO: LazyLock<Engine> = LazyLock::new(|| {
    #[expect(unsafe_code, reason = "wgpu has no other way to enable cooperative matrices")]
    // SAFETY: only the crate's own shaders use them.
    let consent = unsafe { wgpu::ExperimentalFeatures::enabled() };
    block_on(Engine::open_with_matrices(consent)).unwrap()
});

fn halves(shape: &[usize], seed: u64) -> HostTensor<'static> {
    HostTensor::from(noise(shape, seed)).cast(Element::F16)
}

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

/// The vectors of these folders, with their heads in f16. `WGPU_ATTENTION_CASES` keeps the files
/// whose names start with one of its prefixes.
fn rounded_vectors(folders: &[&str], mut check: impl FnMut(&str, &Case, Arrays<'_>)) {
    let prefixes = std::env::var("WGPU_ATTENTION_CASES").unwrap_or_default();
    let vectors = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors");
    for entry in folders.iter().flat_map(|folder| vectors.join(folder).read_dir().unwrap()) {
        let (name, path) =
            entry.map(|entry| (entry.file_name().into_string().unwrap(), entry.path())).unwrap();
        if prefixes.split(',').any(|prefix| name.starts_with(prefix)) {
            let case = Case::from_bytes(&std::fs::read(path).unwrap()).unwrap();
            let heads =
                [Input::Q, Input::K, Input::V, Input::QGlobal, Input::KGlobal, Input::VGlobal];
            let arrays = case.arrays().map(|input, array| {
                if heads.contains(&input) { array.cast(Element::F16) } else { array.clone() }
            });
            check(&name, &case, arrays);
        }
    }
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
fn slow_gradient_vectors_rounded_to_f16() {
    let mut checked = 0;
    rounded_vectors(&["gradients"], |name, case, arrays| {
        let given = case.output_gradients().unwrap();
        let rounded = OutputGradients::new(given.output().cast(Element::F16));
        let given = given.lse().cloned().into_iter().fold(rounded, OutputGradients::with_lse);
        assert_gradients(name, case.attention(), &arrays, &given, 1.0);
        checked += 1;
    });
    assert!(checked > 0);
}

/// Each gradient, times `scale`, is within the tolerance, and came from the matrix kernel.
#[track_caller]
fn assert_gradients(
    name: &str,
    attention: &Attention,
    arrays: &Arrays<'_>,
    given: &OutputGradients<HostTensor<'_>>,
    scale: f32,
) {
    let (engine, wanted) = (AUTO.with_tiling(Tiling::Matrix), arrays.differentiable());
    let inputs = arrays.try_map(|_, array| engine.upload(array)).unwrap();
    let shape = attention.shape(&inputs).unwrap();
    let floats = |shape: &[usize]| {
        engine.allocate(Layout::from_shape(Element::F32, shape).unwrap()).unwrap()
    };
    let outputs =
        Outputs::new(floats(&shape.output())).with_statistics(floats(&shape.statistics()));
    let upload = |array| engine.upload(array).unwrap();
    let uploaded = OutputGradients::new(upload(given.output()));
    let uploaded = given.lse().map(upload).into_iter().fold(uploaded, OutputGradients::with_lse);
    let expected = if name.starts_with("custom_") {
        // The reference cannot run WGSL. The portable kernel is held to this file's own gradients.
        let found = AUTO
            .with_tiling(Tiling::Gpu)
            .gradients_blocking(attention, arrays, given, &wanted)
            .unwrap();
        found.iter().fold(Gradients::<ndarray::ArrayD<f64>>::new(), |all, (input, own)| {
            all.with(input, own.mapv(f64::from))
        })
    } else {
        reference::gradients(attention, arrays, given, &wanted).unwrap()
    };
    let gradients = expected
        .iter()
        .fold(Gradients::new(), |all, (input, own)| all.with(input, floats(own.shape())));

    let forward = engine.plan(attention, &inputs, &outputs).unwrap();
    let backward =
        engine.plan_backward(attention, &inputs, &outputs, &uploaded, &gradients).unwrap();
    assert_eq!(backward.tiles(), ["matrix"], "{name}");
    let (forward, saved) = forward.saving(&inputs, &outputs).unwrap();
    let backward = backward.recording(&saved, &uploaded, &gradients).unwrap();
    block_on(engine.submit(&forward.then(backward))).unwrap();
    for (input, expected) in expected.iter() {
        let found: ndarray::ArrayD<f32> =
            block_on(engine.download(gradients.get(input).unwrap())).unwrap();
        let what = format!("{} of {name}", input.name());
        let scale = if input == Input::V { 1.0 } else { scale };
        assert_close(
            &what,
            &(found * scale),
            &(expected * f64::from(scale)),
            2.0 * tolerance(Element::F16),
        );
    }
}

/// The pairs' gradients here are about 1e-9 and 1e7, and grow along the sequence.
#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_of_pairs_need_not_fit_f16() {
    let growth =
        ndarray::Array::from_shape_fn((150, 1), |(row, _)| (row as f32 / 20.0 - 7.5).exp());
    for (size, scale) in [(1e-3, 1e10), (3e4, 1.0)] {
        let grown =
            |seed| HostTensor::from(noise(&[2, 150, 16], seed) * &growth * size).cast(Element::F16);
        let arrays = Arrays::new(halves(&[2, 150, 16], 1), halves(&[2, 150, 16], 2), grown(3));
        assert_gradients(
            "noise",
            &Attention::new(),
            &arrays,
            &OutputGradients::new(grown(4)),
            scale,
        );
    }
}

#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_are_the_same_twice() {
    let arrays =
        Arrays::new(halves(&[4, 70, 16], 1), halves(&[2, 90, 16], 2), halves(&[2, 90, 16], 3));
    let (causal, given) =
        (Attention::new().causal(true), OutputGradients::new(halves(&[4, 70, 16], 4)));
    let engine = AUTO.with_tiling(Tiling::Matrix);
    let [first, second] = [(); 2].map(|()| {
        engine.gradients_blocking(&causal, &arrays, &given, &arrays.differentiable()).unwrap()
    });
    assert!(first.iter().eq(second.iter()));
}

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_gradients_at_head_size_128() {
    let arrays =
        Arrays::new(halves(&[4, 70, 128], 1), halves(&[2, 90, 128], 2), halves(&[2, 90, 128], 3));
    let given = OutputGradients::new(halves(&[4, 70, 128], 4));
    assert_gradients("noise", &Attention::new().causal(true), &arrays, &given, 1.0);
}

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_each_configuration_is_right() {
    let arrays =
        Arrays::new(halves(&[4, 70, 32], 1), halves(&[2, 131, 32], 2), halves(&[2, 131, 32], 3));
    let sparse = Attention::new().pattern(Pattern::window(20, 9) | Pattern::global([3, 77, 100]));
    for name in ["side 8, 64 keys", "side 8, 32 keys, tall", "side 16, 32 keys, tall"] {
        let engine = AUTO.with_profile(&AUTO.profile().with("matrix", 1024, name)).unwrap();
        assert!(engine.configurations("matrix", 32).unwrap().contains(&name), "{name}");
        assert_right(&engine.with_tiling(Tiling::Matrix), name, &sparse, &arrays);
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

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_gradients(drawn in calls_on_matrices()) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_selected_keys(drawn in on_matrices(on_wide_lists())) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }

    /// Small tiles take the portable kernel, beside those on matrices.
    #[test]
    #[ignore = "needs cooperative matrices"]
    fn slow_drawn_lists_of_any_shape(drawn in on_matrices(on_any_lists())) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn slow_drawn_packed_sequences(drawn in packed(calls_on_matrices())) {
        let engine = AUTO.with_tiling(Tiling::Matrix);
        check(&engine, &drawn, false);
        gradients::check(&engine, &drawn, true);
    }

    #[test]
    #[ignore = "needs cooperative matrices"]
    fn drawn_gradients_with_nan_or_infinity(drawn in with_stray(calls_on_matrices(), gradients::STRAYS_IN)) {
        gradients::check(&AUTO.with_tiling(Tiling::Matrix), &drawn, true);
    }
}

fn calls_on_matrices() -> impl Strategy<Value = Drawn> {
    on_matrices(calls())
}

fn on_matrices(calls: impl Strategy<Value = Drawn>) -> impl Strategy<Value = Drawn> {
    calls.prop_filter("few rows take another kernel", |drawn| drawn.variant.has_many_rows).prop_map(
        |mut drawn| {
            drawn.variant.elements = (Element::F16, Element::F16);
            // Lists only add shaders of another kernel, which take long to compile.
            drawn.parts.retain(|part| !matches!(part, Part::Random(_, 1)));
            drawn
        },
    )
}

#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_overflow_to_infinity() {
    crate::not_finite::vectors::check_overflow(&AUTO.with_tiling(Tiling::Matrix));
}

/// The weights that matrices round would spoil the gradients as a rounded output does.
#[test]
#[ignore = "needs cooperative matrices"]
fn gradients_of_values_with_a_large_common_part() {
    let v = HostTensor::from(noise(&[2, 40, 16], 3) + 300.0).cast(Element::F16);
    let arrays = Arrays::new(halves(&[2, 40, 16], 1), halves(&[2, 40, 16], 2), v);
    let (causal, given) =
        (Attention::new().causal(true), OutputGradients::new(halves(&[2, 40, 16], 4)));
    let wanted = arrays.differentiable();
    let found = AUTO
        .with_tiling(Tiling::Matrix)
        .gradients_blocking(&causal, &arrays, &given, &wanted)
        .unwrap();
    for (input, expected) in reference::gradients(&causal, &arrays, &given, &wanted).unwrap().iter()
    {
        assert_close(
            input.name(),
            found.get(input).unwrap(),
            expected,
            2.0 * tolerance(Element::F16),
        );
    }
}

/// All of a row's keys share a bucket, so the table's gradient is 0, and shows the errors of all rows.
#[test]
#[ignore = "needs cooperative matrices"]
fn a_tables_gradient_does_not_gather_the_rounding_of_weights() {
    let arrays =
        Arrays::new(halves(&[2, 3000, 16], 1), halves(&[2, 6, 16], 2), halves(&[2, 6, 16], 3));
    let arrays = arrays.with(Input::T5Table, noise(&[8, 2], 4));
    let far = Attention::new().position(Position::t5_one_way(20)).query_offset(100);
    assert_gradients(
        "far rows",
        &far,
        &arrays,
        &OutputGradients::new(halves(&[2, 3000, 16], 5)),
        1.0,
    );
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
    let profile = AUTO.profile().with("matrix", 1024, "side 16, 32 keys");
    let engine = AUTO.with_profile(&profile).unwrap().with_tiling(Tiling::Matrix);
    // The check on the device has compiled this very shader, and that of a linear map.
    let arrays =
        Arrays::new(halves(&[4, 70, 32], 1), halves(&[2, 131, 32], 2), halves(&[2, 131, 32], 3));
    let sparse = Attention::new().pattern(Pattern::window(20, 9) | Pattern::global([3, 77, 100]));
    assert_right(&engine, "output", &sparse, &arrays);
    assert!(engine.shaders().iter().any(|(_, source)| source.contains("coop_mat16x16")));
    assert_eq!(engine.configurations("matrix", 32).unwrap()[0], "side 16, 32 keys");
}

#[test]
#[ignore = "needs cooperative matrices"]
fn slow_gradients_on_matrices_of_side_16() {
    let profile = AUTO.profile().with("matrix", 1024, "side 16, 32 keys");
    let engine = AUTO.with_profile(&profile).unwrap().with_tiling(Tiling::Matrix);
    let arrays =
        Arrays::new(halves(&[4, 70, 16], 1), halves(&[2, 131, 16], 2), halves(&[2, 131, 16], 3));
    let sparse = Attention::new().pattern(Pattern::window(20, 9) | Pattern::global([3, 77, 100]));
    let given = OutputGradients::new(halves(&[4, 70, 16], 4));
    let wanted = arrays.differentiable();
    let found = engine.gradients_blocking(&sparse, &arrays, &given, &wanted).unwrap();
    for (input, expected) in reference::gradients(&sparse, &arrays, &given, &wanted).unwrap().iter()
    {
        assert_close(
            input.name(),
            found.get(input).unwrap(),
            expected,
            2.0 * tolerance(Element::F16),
        );
    }
    let mut backward =
        engine.shaders().into_iter().filter(|(name, _)| name.contains("backward_matrix"));
    assert!(backward.any(|(_, source)| source.contains("coop_mat16x16")));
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
