//! A call of a layer with its gradients: on the host in f64, around the reference, and on a device.

use std::collections::BTreeMap;

use ndarray::{Array2, Array3, Array4, ArrayD, ArrayRef, Axis, Dimension, Ix4, s};
use wgpu_attention::{
    Element, Engine, GlobalForm, GradientOf, Input, Layer, LayerCall, LayerGradients, LayerWeights,
    Lengths, OutputGradients, SavedLayer, Tensor, reference,
};

use super::PROJECTIONS;
use crate::layers::host::{GLOBAL, HostLayer, KEY, OUTPUT, QUERY, VALUE};
use crate::layers::schemes::Tables;
use crate::layers::{download, noise_in, poisoned, run, upload_as};
use crate::support::{assert_close, tolerance};

pub(super) type Expected = BTreeMap<GradientOf, ArrayD<f64>>;

#[derive(Clone)]
pub(super) struct Problem {
    pub(super) host: HostLayer,
    /// Of the tokens and of all gradients.
    pub(super) element: Element,
    pub(super) input: Array3<f32>,
    pub(super) memory: Option<Array3<f32>>,
    pub(super) grad_output: Array3<f32>,
    pub(super) extras: Tables,
    pub(super) padded_lengths: Option<Vec<usize>>,
    pub(super) dropout_seed: u64,
}

pub(super) fn tokens(element: Element, shape: [usize; 3], seed: u64) -> Array3<f32> {
    noise_in(element, &shape, seed).values().into_dimensionality().unwrap().to_owned()
}

impl Problem {
    /// Self-attention, with tokens of the weights' type.
    pub(super) fn new(host: HostLayer, batch: usize, length: usize) -> Self {
        let (element, shape) = (host.element, [batch, length, host.widths.0]);
        Self {
            host,
            element,
            input: tokens(element, shape, 1),
            memory: None,
            grad_output: tokens(element, shape, 2),
            extras: Vec::new(),
            padded_lengths: None,
            dropout_seed: 7,
        }
    }

    /// Every gradient.
    pub(super) fn expected(&self) -> Expected {
        let Self { host, input, .. } = self;
        let memory = self.memory.as_ref().unwrap_or(input);
        let mut arrays = host.arrays(input, memory, &self.extras).dropout_seed(self.dropout_seed);
        if let Some(lengths) = &self.padded_lengths {
            arrays = arrays.lengths(Lengths::padded(lengths.clone()));
        }
        let mut all = Expected::new();
        let attended = joined(reference::attend(&host.attention, &arrays).unwrap().output);
        let given = self.through(OUTPUT, &rows(&self.grad_output), &attended, &mut all);
        let shape = (input.dim().0, input.dim().1, host.heads.0, host.sizes.1);
        let given = given.to_shape(shape).unwrap().permuted_axes([0, 2, 1, 3]).mapv(|x| x as f32);
        let (given, wanted) = (OutputGradients::new(given), arrays.differentiable());
        let found = reference::gradients(&host.attention, &arrays, &given, &wanted).unwrap();
        for (role, gradient) in found.iter() {
            let projection = match role {
                Input::Q => QUERY,
                Input::K => KEY,
                Input::V => VALUE,
                Input::QGlobal => GLOBAL + QUERY,
                Input::KGlobal => GLOBAL + KEY,
                Input::VGlobal => GLOBAL + VALUE,
                extra => {
                    all.insert(GradientOf::Extra(extra), gradient.clone());
                    continue;
                }
            };
            let heads = gradient.clone().into_dimensionality::<Ix4>().unwrap();
            self.through_heads(projection, heads, &mut all);
        }
        all
    }

    fn through_heads(&self, projection: usize, mut heads: Array4<f64>, all: &mut Expected) {
        let Self { host, input, memory, .. } = self;
        let (of, tokens) = match memory {
            Some(memory) if projection % GLOBAL != QUERY => (GradientOf::Memory, memory),
            _ => (GradientOf::Input, input),
        };
        if let Some(rotary) = host.rotary.as_ref().filter(|_| projection % GLOBAL != VALUE) {
            let first = memory.as_ref().unwrap_or(input).dim().1 as i64 - tokens.dim().1 as i64;
            heads = rotary.turn(heads, |_, row| -(first + row as i64));
        }
        let mut shares = Vec::new();
        if host.global_form == GlobalForm::Replacing {
            let mut global = Array4::zeros(heads.dim());
            for &token in &host.global_tokens {
                let mut own = heads.slice_mut(s![.., .., token, ..]);
                global.slice_mut(s![.., .., token, ..]).assign(&own);
                own.fill(0.0);
            }
            shares.push((GLOBAL + projection, global));
        }
        for (projection, heads) in shares.into_iter().chain([(projection, heads)]) {
            let share = self.through(projection, &joined(heads), &rows(tokens), all);
            let sum = all.entry(of).or_insert_with(|| ArrayD::zeros(tokens.shape()));
            *sum += &share.to_shape(tokens.shape()).unwrap();
        }
    }

    /// Notes the gradients of a projection's weight and bias, and returns that of what it `read`.
    fn through(
        &self,
        projection: usize,
        given: &Array2<f64>,
        read: &Array2<f64>,
        all: &mut Expected,
    ) -> Array2<f64> {
        all.insert(GradientOf::Weight(PROJECTIONS[projection]), given.t().dot(read).into_dyn());
        all.insert(GradientOf::Bias(PROJECTIONS[projection]), given.sum_axis(Axis(0)).into_dyn());
        given.dot(&self.host.parameters(projection).0.mapv(f64::from))
    }

    pub(super) fn call(&self, engine: &Engine) -> LayerCall<'static, Tensor> {
        let output = poisoned(engine, self.element, self.input.shape());
        let mut call = LayerCall::new(&upload_as(engine, &self.input, self.element), &output);
        if let Some(memory) = &self.memory {
            call = call.memory(&upload_as(engine, memory, self.element));
        }
        for (input, extra) in &self.extras {
            call = call.with(*input, &engine.upload(extra).unwrap());
        }
        let call = self.padded_lengths.iter().cloned().fold(call, LayerCall::padded_lengths);
        let call = self.host.segment_ids.iter().cloned().fold(call, LayerCall::segment_ids);
        call.dropout_seed(self.dropout_seed)
    }

    /// Asks for the gradients that `expected` has, in tensors that hold NaN.
    pub(super) fn gradients(
        &self,
        engine: &Engine,
        expected: &Expected,
    ) -> (LayerGradients<Tensor>, Vec<Tensor>) {
        let tensors: Vec<_> =
            expected.values().map(|own| poisoned(engine, self.element, own.shape())).collect();
        let given = LayerGradients::new(&upload_as(engine, &self.grad_output, self.element));
        let all = expected.keys().zip(&tensors).fold(given, |all, (&of, own)| all.with(of, own));
        (all, tensors)
    }

    /// Runs the pass for the gradients that `expected` has, and returns them.
    #[track_caller]
    pub(super) fn assert_gives(&self, engine: &Engine, expected: &Expected) -> Vec<ArrayD<f32>> {
        let (call, (gradients, tensors)) = (self.call(engine), self.gradients(engine, expected));
        let (layer, weights) = (self.host.layer(), self.host.weights(engine));
        let plan = engine.plan_layer_backward(&layer, &weights, &call, &gradients).unwrap();
        run(engine, plan.recording(&saved(engine, &layer, &weights, call), &gradients));
        assert_hold(engine, &tensors, expected)
    }

    #[track_caller]
    pub(super) fn assert_right(&self, engine: &Engine) -> Vec<ArrayD<f32>> {
        self.assert_gives(engine, &self.expected())
    }
}

/// A backward pass recomputes all that it needs, so the forward pass is encoded and never submitted.
pub(super) fn saved(
    engine: &Engine,
    layer: &Layer,
    weights: &LayerWeights,
    call: LayerCall<'_, Tensor>,
) -> SavedLayer {
    let (forward, saved) = engine.plan_layer(layer, weights, &call).unwrap().saving(call).unwrap();
    forward.encode(&mut engine.device().create_command_encoder(&Default::default())).unwrap();
    saved
}

#[track_caller]
pub(super) fn assert_hold(
    engine: &Engine,
    tensors: &[Tensor],
    expected: &Expected,
) -> Vec<ArrayD<f32>> {
    let found: Vec<_> = tensors.iter().map(|tensor| download(engine, tensor)).collect();
    for ((tensor, found), (of, expected)) in tensors.iter().zip(&found).zip(expected) {
        let tolerance = 2.0 * tolerance(tensor.layout().element());
        assert_close(&format!("the gradient of {of:?}"), found, expected, tolerance);
    }
    found
}

/// One row for each token.
fn rows<F: Copy + Into<f64>, D: Dimension>(tokens: &ArrayRef<F, D>) -> Array2<f64> {
    let (items_and_rows, columns) = tokens.shape().split_at(2);
    let shape = [items_and_rows, columns].map(|lengths| lengths.iter().product::<usize>());
    tokens.to_shape(shape).unwrap().mapv(Into::into)
}

fn joined(heads: Array4<f64>) -> Array2<f64> {
    rows(&heads.permuted_axes([0, 2, 1, 3]))
}
