//! Whole layers give what PyTorch gave, on every kernel.

use std::collections::BTreeSet;
use std::fs;

use ndarray::{Array, Array2, Array3, Axis, Dimension, IxDyn};
use safetensors::SafeTensors;
use serde_json::Value;
use wgpu_attention::{
    Biases, Checkpoint, Element, Engine, GlobalForm, Kernel, Layer, LayerCall, LayerWeights,
    Pattern, Projection, Rotary, Tiling, WeightNames,
};

use super::{download, poisoned, run};
use crate::support::{assert_close, cramped_engine, full_engine, portable_engine, tolerance};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vectors/layers");
const NAMES: [&str; 6] =
    ["bigbird_tokens", "cross", "full", "llama", "longformer", "longformer_leading"];

pub(super) struct Vector {
    pub(super) name: &'static str,
    pub(super) bytes: Vec<u8>,
}

impl Vector {
    fn array<T, D: Dimension>(&self, name: &str, read: fn(&[u8]) -> T) -> Option<Array<T, D>> {
        let view = SafeTensors::deserialize(&self.bytes).unwrap().tensor(name).ok()?;
        let values = view.data().chunks(view.dtype().bitsize() / 8).map(read).collect();
        Some(Array::from_shape_vec(view.shape(), values).unwrap().into_dimensionality().unwrap())
    }

    pub(super) fn floats(&self, name: &str) -> Option<Array<f32, IxDyn>> {
        self.array(name, |bytes| f32::from_le_bytes(bytes.try_into().unwrap()))
    }

    fn flags(&self, name: &str) -> Option<Array2<bool>> {
        self.array(name, |bytes| bytes[0] != 0)
    }

    pub(super) fn positions(&self) -> Option<Array3<i64>> {
        self.array("positions", |bytes| i32::from_le_bytes(bytes.try_into().unwrap()).into())
    }

    pub(super) fn settings(&self) -> Value {
        let (_, header) = SafeTensors::read_metadata(&self.bytes).unwrap();
        serde_json::from_str(&header.metadata().as_ref().unwrap()["settings"]).unwrap()
    }

    pub(super) fn describe(&self, width: usize) -> (Layer, WeightNames) {
        let settings = self.settings();
        let number = |value: &Value| value.as_u64().unwrap() as usize;
        let setting = |name: &str| number(&settings[name]);
        let (heads, textbook) = (setting("heads"), WeightNames::new("W_Q", "W_K", "W_V", "W_O"));
        let full = Layer::full(width, heads);
        match self.name {
            "full" => (full, textbook),
            "cross" => (full, WeightNames::packed("in_proj_", "out_proj")),
            "bigbird_tokens" => {
                let mask = self.flags("mask").unwrap().insert_axis(Axis(0));
                (full.pattern(Pattern::mask(mask.insert_axis(Axis(0)))), textbook)
            }
            "llama" | "qwen2_vl" | "qwen3_vl" | "qwen3_lora_packed" => {
                let rotary = Rotary::split_half().base(setting("base") as f64);
                let axes = settings["axis_of_pair"].as_array().map(|axes| axes.iter().map(number));
                let layer = full
                    .key_heads(setting("kv_heads"))
                    .causal(true)
                    .rotary(axes.into_iter().fold(rotary, Rotary::axes));
                let names = WeightNames::new("q_proj", "k_proj", "v_proj", "o_proj");
                match settings["norm_epsilon"].as_f64() {
                    Some(epsilon) => {
                        (layer.query_key_norm(epsilon as f32), names.norms("q_norm", "k_norm"))
                    }
                    None => (layer, names),
                }
            }
            "longformer" => {
                let window = Pattern::window(setting("left"), setting("right"));
                let pattern = window | Pattern::global_mask();
                (
                    full.pattern(pattern).global_form(GlobalForm::Separate),
                    WeightNames::new("self.query", "self.key", "self.value", "output.dense")
                        .global("self.query_global", "self.key_global", "self.value_global"),
                )
            }
            _ => {
                let tokens = settings["global_tokens"].as_array().unwrap().iter().map(number);
                (
                    Layer::longformer(width, heads, setting("left") + setting("right"), tokens)
                        .global_form(GlobalForm::Replacing),
                    textbook.global("W_Q_global", "W_K_global", "W_V_global"),
                )
            }
        }
    }

    pub(super) fn load(&self, engine: &Engine, width: usize) -> (Layer, LayerWeights) {
        let ((layer, names), checkpoint) =
            (self.describe(width), Checkpoint::new(&self.bytes).unwrap());
        // The file also holds a call's inputs and results.
        let of_call = |name: &&str| {
            ["x", "memory", "mask", "positions", "grad_output"].contains(name)
                || name.starts_with("expected")
        };
        let all = checkpoint.shapes().into_iter().map(|(name, _)| name);
        let names = all.filter(of_call).fold(names, WeightNames::leaving_out);
        let biases = match self.name {
            "llama" | "qwen3_vl" => Biases::None,
            "qwen2_vl" => Biases::Of(&[Projection::Query, Projection::Key, Projection::Value]),
            _ => Biases::All,
        };
        let weights = LayerWeights::load(engine, &layer, &checkpoint, &names, biases).unwrap();
        (layer, weights)
    }

    fn check(&self, engine: &Engine, with_weights: bool) {
        let expected = self.floats("expected").unwrap();
        let (layer, weights) = self.load(engine, expected.shape()[2]);
        let upload = |name| self.floats(name).map(|array| engine.upload(array).unwrap());
        let (input, memory) = (upload("x").unwrap(), upload("memory"));
        let output = poisoned(engine, Element::F32, expected.shape());
        let expected_weights = self.floats("expected_weights").filter(|_| with_weights);
        let attention_weights =
            expected_weights.as_ref().map(|array| poisoned(engine, Element::F32, array.shape()));
        let call = memory.iter().fold(LayerCall::new(&input, &output), LayerCall::memory);
        let call = attention_weights.iter().fold(call, LayerCall::with_weights);
        let call = self.flags("global_mask").into_iter().fold(call, LayerCall::global_mask);

        run(engine, engine.plan_layer(&layer, &weights, &call).unwrap().recording(call));
        assert_close(self.name, &download(engine, &output), &expected, tolerance(Element::F32));
        if let Some((found, expected)) = attention_weights.zip(expected_weights) {
            let what = format!("the weights of {}", self.name);
            assert_close(&what, &download(engine, &found), &expected, tolerance(Element::F32));
        }
    }
}

fn check_all(engine: &Engine, with_weights: bool) {
    for name in NAMES {
        let bytes = fs::read(format!("{FOLDER}/{name}.safetensors")).unwrap();
        Vector { name, bytes }.check(engine, with_weights);
    }
}

#[test]
fn every_file_is_listed() {
    let files = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name());
    let listed = NAMES.map(|name| format!("{name}.safetensors").into());
    assert_eq!(files.collect::<BTreeSet<_>>(), listed.into());
}

#[test]
fn in_the_cpu_tiling() {
    check_all(&full_engine().with_tiling(Tiling::Cpu), false);
}

#[test]
fn in_the_gpu_tiling() {
    check_all(&portable_engine().with_tiling(Tiling::Gpu), false);
}

#[test]
fn staged_with_weights() {
    check_all(&full_engine().with_kernel(Kernel::Staged), true);
}

#[test]
fn split_by_lowered_limits_and_in_slices() {
    check_all(&cramped_engine().with_slice_budget(1 << 16), false);
}
