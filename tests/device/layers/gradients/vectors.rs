//! Layers' gradients are those of PyTorch's autograd.

use std::collections::BTreeSet;
use std::fs;

use safetensors::SafeTensors;
use wgpu_attention::Element::F32;
use wgpu_attention::{Engine, GradientOf, LayerCall, LayerGradients, Tiling};

use super::{PROJECTIONS, adapters};
use crate::layers::vectors::Vector;
use crate::layers::{download, poisoned, run};
use crate::support::{assert_close, cramped_engine, full_engine, portable_engine, tolerance};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors/layer_gradients");
const NAMES: [&str; 5] = ["full", "llama", "longformer_leading", "qwen2_vl", "qwen3_vl"];
const WITH_ADAPTERS: &str = "qwen3_lora_packed";
const TEXTBOOK: [&str; 7] = ["W_Q", "W_K", "W_V", "W_O", "W_Q_global", "W_K_global", "W_V_global"];
const LLAMA: [&str; 4] = ["q_proj", "k_proj", "v_proj", "o_proj"];

/// What a tensor of a file is to the layer.
fn role(name: &str) -> GradientOf {
    let Some((module, parameter)) = name.split_once('.') else { return GradientOf::Input };
    if let Some(side) = module.strip_suffix("_norm") {
        return if side == "q" { GradientOf::QueryNorm } else { GradientOf::KeyNorm };
    }
    let mut modules =
        TEXTBOOK.into_iter().zip(PROJECTIONS).chain(LLAMA.into_iter().zip(PROJECTIONS));
    let (_, projection) = modules.find(|(known, _)| *known == module).unwrap();
    if parameter == "bias" { GradientOf::Bias(projection) } else { GradientOf::Weight(projection) }
}

fn check(engine: &Engine, vector: &Vector) {
    let [input, given] =
        ["x", "grad_output"].map(|name| engine.upload(vector.floats(name).unwrap()).unwrap());
    let (layer, weights) = vector.load(engine, input.layout().shape()[2]);
    let (mut gradients, mut results) = (LayerGradients::new(&given), Vec::new());
    for name in SafeTensors::deserialize(&vector.bytes).unwrap().names() {
        let Some(own) = name.strip_prefix("expected_grad_") else { continue };
        let expected = vector.floats(name).unwrap();
        let gradient = poisoned(engine, F32, expected.shape());
        gradients = gradients.with(role(own), &gradient);
        results.push((format!("{own} of {}", vector.name), gradient, expected));
    }
    let output = poisoned(engine, F32, input.layout().shape());
    let call = vector
        .positions()
        .into_iter()
        .fold(LayerCall::new(&input, &output), LayerCall::rotary_positions);
    let plan = engine.plan_layer_backward(&layer, &weights, &call, &gradients).unwrap();
    let (forward, saved) =
        engine.plan_layer(&layer, &weights, &call).unwrap().saving(call).unwrap();
    run(engine, plan.recording(&saved, &gradients).map(|backward| forward.then(backward)));
    let expected = vector.floats("expected").unwrap();
    assert_close(vector.name, &download(engine, &output), &expected, tolerance(F32));
    assert!(results.len() >= 5);
    for (what, gradient, expected) in results {
        assert_close(&what, &download(engine, &gradient), &expected, 2.0 * tolerance(F32));
    }
}

fn check_all(engine: &Engine) {
    let read =
        |name| Vector { name, bytes: fs::read(format!("{FOLDER}/{name}.safetensors")).unwrap() };
    for name in NAMES {
        check(engine, &read(name));
    }
    adapters::check(engine, &read(WITH_ADAPTERS));
}

#[test]
fn every_file_is_listed() {
    let files = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name());
    let listed =
        NAMES.iter().chain([&WITH_ADAPTERS]).map(|name| format!("{name}.safetensors").into());
    assert_eq!(files.collect::<BTreeSet<_>>(), listed.collect());
}

#[test]
fn in_the_cpu_tiling() {
    check_all(&full_engine().with_tiling(Tiling::Cpu));
}

#[test]
fn in_the_gpu_tiling() {
    check_all(&portable_engine().with_tiling(Tiling::Gpu));
}

#[test]
fn split_by_lowered_limits_and_in_slices() {
    check_all(&cramped_engine().with_slice_budget(1 << 18));
}
