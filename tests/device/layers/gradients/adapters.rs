//! A Qwen3 layer with LoRA on packed sequences, put together from the operations.

use safetensors::SafeTensors;
use wgpu_attention::Element::F32;
use wgpu_attention::OperationTensor::{Input, Weight};
use wgpu_attention::Projection::{Key, Query, Value};
use wgpu_attention::{
    Engine, GradientOf, LayerCall, LayerGradients, LayerWeights, Layout, Linear, LinearWeights,
    OperationGradients, Tensor,
};

use crate::layers::vectors::Vector;
use crate::layers::{download, poisoned, run};
use crate::support::{assert_close, tolerance};

struct Model<'a> {
    engine: &'a Engine,
    vector: &'a Vector,
    /// By the name of their tensor.
    gradients: Vec<(String, Tensor)>,
}

/// A linear map that has run.
struct Map {
    name: String,
    linear: Linear,
    input: Tensor,
}

impl Model<'_> {
    fn upload(&self, name: &str) -> Tensor {
        self.engine.upload(self.vector.floats(name).unwrap()).unwrap()
    }

    fn zeros(&self, rows: &Tensor, columns: usize) -> Tensor {
        self.engine.allocate(Layout::new(F32, [rows.layout().shape()[0], columns])).unwrap()
    }

    fn gradient_of(&mut self, name: &str) -> Tensor {
        let gradient = poisoned(self.engine, F32, self.vector.floats(name).unwrap().shape());
        self.gradients.push((name.into(), gradient.clone()));
        gradient
    }

    /// Adds to `output`, or to zeros.
    fn map(
        &self,
        name: String,
        scale: f32,
        input: &Tensor,
        output: Option<&Tensor>,
    ) -> (Map, Tensor) {
        let weight = self.upload(&name);
        let output =
            output.cloned().unwrap_or_else(|| self.zeros(input, weight.layout().shape()[0]));
        let linear = Linear::new(self.engine, &LinearWeights::new(weight), input, &output);
        let linear = linear.unwrap().scaled(scale).unwrap();
        run(self.engine, linear.adding_to(input, &output));
        (Map { name, linear, input: input.clone() }, output)
    }

    fn project(&self, module: &str, input: &Tensor) -> (Vec<Map>, Tensor) {
        let (frozen, output) = self.map(format!("{module}.weight"), 1.0, input, None);
        let [down, up] = ["A", "B"].map(|half| format!("{module}.lora_{half}.weight"));
        if self.vector.floats(&down).is_none() {
            return (vec![frozen], output);
        }
        let (down, narrow) = self.map(down, 1.0, input, None);
        let scale = self.vector.settings()["lora_scale"].as_f64().unwrap() as f32;
        (vec![frozen, down, self.map(up, scale, &narrow, Some(&output)).0], output)
    }

    fn through(&mut self, map: &Map, given: &Tensor, sums: &Tensor) {
        let wanted = OperationGradients::new(given)
            .adding_to(Input, sums)
            .with(Weight, &self.gradient_of(&map.name));
        let backward = map.linear.backward(self.engine, &map.input, &wanted).unwrap();
        run(self.engine, backward.recording(&map.input, &wanted));
    }

    fn through_projection(&mut self, maps: &[Map], given: &Tensor, sums: &Tensor) {
        self.through(&maps[0], given, sums);
        if let [_, down, up] = maps {
            let narrow = self.zeros(given, up.input.layout().shape()[1]);
            self.through(up, given, &narrow);
            self.through(down, &narrow, sums);
        }
    }
}

pub(super) fn check(engine: &Engine, vector: &Vector) {
    let mut model = Model { engine, vector, gradients: Vec::new() };
    let (x, settings) = (model.upload("x"), vector.settings());
    let like = |tensor: &Tensor| engine.allocate(*tensor.layout()).unwrap();
    let mut starts = vec![0];
    for length in settings["packed_lengths"].as_array().unwrap() {
        starts.push(starts[starts.len() - 1] + length.as_u64().unwrap() as usize);
    }

    let [(of_q, q), (of_k, k), (of_v, v)] =
        ["q_proj", "k_proj", "v_proj"].map(|own| model.project(own, &x));
    let ((layer, _), attended) = (vector.describe(x.layout().shape()[1]), like(&q));
    let weights = LayerWeights::without_projections()
        .with_norms(model.upload("q_norm.weight"), model.upload("k_norm.weight"));
    let [grad_attended, grad_q, grad_k, grad_v, grad_x] = [&attended, &q, &k, &v, &x].map(like);
    let wanted = LayerGradients::new(&grad_attended)
        .with(GradientOf::Projected(Query), &grad_q)
        .with(GradientOf::Projected(Key), &grad_k)
        .with(GradientOf::Projected(Value), &grad_v)
        .with(GradientOf::QueryNorm, &model.gradient_of("q_norm.weight"))
        .with(GradientOf::KeyNorm, &model.gradient_of("k_norm.weight"));
    let call = LayerCall::projected(&q, &k, &v, &attended).sequences(starts.clone(), starts);
    let backward = engine.plan_layer_backward(&layer, &weights, &call, &wanted).unwrap();
    let (forward, saved) =
        engine.plan_layer(&layer, &weights, &call).unwrap().saving(call).unwrap();
    run(engine, Ok(forward));
    let (of_output, output) = model.project("o_proj", &attended);
    assert_close(
        "output",
        &download(engine, &output),
        &vector.floats("expected").unwrap(),
        tolerance(F32),
    );

    model.through_projection(&of_output, &model.upload("grad_output"), &grad_attended);
    run(engine, backward.recording(&saved, &wanted));
    for (maps, given) in [(of_q, grad_q), (of_k, grad_k), (of_v, grad_v)] {
        model.through_projection(&maps, &given, &grad_x);
    }
    model.gradients.push(("x".into(), grad_x));
    let file = SafeTensors::deserialize(&vector.bytes).unwrap();
    assert_eq!(
        model.gradients.len(),
        file.names().iter().filter(|own| own.starts_with("expected_grad")).count()
    );
    for (name, gradient) in &model.gradients {
        let expected = vector.floats(&format!("expected_grad_{name}")).unwrap();
        assert_close(name, &download(engine, gradient), &expected, 2.0 * tolerance(F32));
    }
}
