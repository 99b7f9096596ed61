//! Layers, against what PyTorch gave: whole, a token at a time, and backward.

use std::ops::Range;

use safetensors::SafeTensors;
use wasm_bindgen::prelude::{JsError, wasm_bindgen};
use wgpu_attention::case::{Difference, default_tolerance};
use wgpu_attention::ndarray::ArrayD;
use wgpu_attention::{
    Biases, Checkpoint, Element, Engine, GlobalForm, GradientOf, KvCache, Layer, LayerCall,
    LayerGradients, LayerWeights, Projection, Rotary, Tensor, WeightNames,
};

use super::matching;
use crate::Checks;

const TEXTBOOK: [&str; 4] = ["W_Q", "W_K", "W_V", "W_O"];
const LLAMA: [&str; 4] = ["q_proj", "k_proj", "v_proj", "o_proj"];
/// What those modules are to a layer.
const PROJECTIONS: [Projection; 4] =
    [Projection::Query, Projection::Key, Projection::Value, Projection::Output];
/// The tokens that come one by one after the prompt.
const STEPS: usize = 4;

/// A file of `tests/vectors/layers` or `tests/vectors/layer_gradients`, on the device.
#[wasm_bindgen]
pub struct LayerVector {
    pub(super) engine: Engine,
    pub(super) layer: Layer,
    pub(super) weights: LayerWeights,
    file: Vec<u8>,
    modules: [&'static str; 4],
}

#[wasm_bindgen]
impl LayerVector {
    /// `name` is the file's, which says what kind of layer it holds.
    #[wasm_bindgen(constructor)]
    pub fn new(checks: &Checks, name: &str, file: Vec<u8>) -> Result<LayerVector, JsError> {
        let (width, heads) = (32, 4);
        let full = Layer::full(width, heads);
        let modules @ [query, key, value, output] = if name == "llama" { LLAMA } else { TEXTBOOK };
        let names = WeightNames::new(query, key, value, output);
        let (layer, names) = match name {
            "full" => (full, names),
            "cross" => (full, WeightNames::packed("in_proj_", "out_proj")),
            "llama" => {
                (full.key_heads(2).causal(true).rotary(Rotary::split_half().base(1e5)), names)
            }
            "longformer_leading" => (
                Layer::longformer(width, heads, 4, [0, 1]).global_form(GlobalForm::Replacing),
                names.global("W_Q_global", "W_K_global", "W_V_global"),
            ),
            _ => return Err(JsError::new(&format!("no layer is named {name}"))),
        };
        let engine = checks.engine.clone();
        let biases = if name == "llama" { Biases::None } else { Biases::All };
        // The file also holds a call's inputs and results.
        let checkpoint = Checkpoint::new(&file)?;
        let of_call = |name: &&str| {
            ["x", "memory", "mask", "grad_output"].contains(name) || name.starts_with("expected")
        };
        let all = checkpoint.shapes().into_iter().map(|(name, _)| name);
        let names = all.filter(of_call).fold(names, WeightNames::leaving_out);
        let weights = LayerWeights::load(&engine, &layer, &checkpoint, &names, biases)?;
        Ok(Self { engine, layer, weights, file, modules })
    }

    /// Runs the whole input in one call. Like the methods below, it fails on a wrong result and
    /// returns the error of a right one.
    pub async fn whole(&self) -> Result<f64, JsError> {
        let (input, output) = (self.load("x")?, self.zeros_like("expected")?);
        let mut call = LayerCall::new(&input, &output);
        if Checkpoint::new(&self.file)?.contains("memory") {
            call = call.memory(&self.load("memory")?);
        }
        let plan = self.engine.plan_layer(&self.layer, &self.weights, &call)?;
        self.engine.submit(&plan.recording(call)?).await?;
        self.compare(&output, "expected", 1.0).await
    }

    /// Runs a prompt, and then the last tokens one by one, through a cache.
    pub async fn decoding(&self) -> Result<f64, JsError> {
        let (input, output) = (self.load("x")?, self.zeros_like("expected")?);
        let (batch, tokens) = (input.layout().shape()[0], input.layout().shape()[1]);
        let mut cache = KvCache::new(&self.engine, self.layer.cache_shape(batch, tokens))?;
        let prompt = call_on(&input, &output, 0..tokens - STEPS)?.appending(&mut cache);
        let plan = self.engine.plan_layer(&self.layer, &self.weights, &prompt)?;
        self.engine.submit(&plan.recording(prompt)?).await?;
        for token in tokens - STEPS..tokens {
            let step = call_on(&input, &output, token..token + 1)?.appending(&mut cache);
            self.engine.submit(&plan.recording(step)?).await?;
        }
        self.compare(&output, "expected", 1.0).await
    }

    /// Runs the backward pass, for the input and the weights of the four projections.
    pub async fn backward(&self) -> Result<f64, JsError> {
        let weights = self.modules.into_iter().zip(PROJECTIONS);
        let weights = weights.map(|(name, of)| (format!("{name}.weight"), GradientOf::Weight(of)));
        let mut gradients = LayerGradients::new(&self.load("grad_output")?);
        let mut results = Vec::new();
        for (name, of) in weights.chain([("x".into(), GradientOf::Input)]) {
            let gradient = self.zeros_like(&name)?;
            gradients = gradients.with(of, &gradient);
            results.push((gradient, format!("expected_grad_{name}")));
        }
        let call = LayerCall::new(&self.load("x")?, &self.zeros_like("expected")?);
        let plan =
            self.engine.plan_layer_backward(&self.layer, &self.weights, &call, &gradients)?;
        let (forward, saved) =
            self.engine.plan_layer(&self.layer, &self.weights, &call)?.saving(call)?;
        self.engine.submit(&forward.then(plan.recording(&saved, &gradients)?)).await?;
        let mut error = 0.0_f64;
        for (gradient, name) in results {
            // As in case files, a gradient has twice an output's tolerance.
            error = error.max(self.compare(&gradient, &name, 2.0).await?);
        }
        Ok(error)
    }

    pub(super) fn load(&self, name: &str) -> Result<Tensor, JsError> {
        let shape = SafeTensors::deserialize(&self.file)?.tensor(name)?.shape().to_vec();
        Ok(self.engine.load(&Checkpoint::new(&self.file)?, name, &shape)?)
    }

    fn zeros_like(&self, name: &str) -> Result<Tensor, JsError> {
        Ok(self.engine.allocate(*self.load(name)?.layout())?)
    }

    /// It goes by way of the device, and one that copies nothing must not pass.
    pub(super) async fn expected(&self, name: &str) -> Result<ArrayD<f32>, JsError> {
        let expected = self.engine.download(&self.load(name)?).await?;
        if expected.iter().all(|&number| number == 0.0) {
            return Err(JsError::new(&format!("{name} came back from the device as zeros")));
        }
        Ok(expected)
    }

    async fn compare(&self, found: &Tensor, name: &str, tolerances: f64) -> Result<f64, JsError> {
        let (found, expected) = (self.engine.download(found).await?, self.expected(name).await?);
        let tolerance = tolerances * default_tolerance(Element::F32);
        matching(name, Some(Difference::between(found.view(), expected.view(), tolerance)))
    }
}

fn call_on<'a>(
    input: &Tensor,
    output: &Tensor,
    tokens: Range<usize>,
) -> wgpu_attention::Result<LayerCall<'a, Tensor>> {
    let part = |all: &Tensor| all.layout().narrow(1, tokens.clone()).map(|to| all.with_layout(to));
    Ok(LayerCall::new(&part(input)?, &part(output)?))
}
