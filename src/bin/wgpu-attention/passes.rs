//! A forward pass, and perhaps the backward pass after it for every input's gradient, on a device.

use pollster::block_on;
use wgpu_attention::ndarray::ArrayD;
use wgpu_attention::{
    Attention, BackwardPlan, Element, Engine, Gradients, HostTensor, Input, Layout, Layouts,
    OutputGradients, Outputs, Plan, Recording, Result, Saved, Shape, Tensor, Tensors,
};

/// `grad_output` and `grad_lse` on the host. Without them there is no backward pass.
pub(crate) type Given<'a> = OutputGradients<HostTensor<'a>>;

/// Planning from layouts refuses what is past a limit before anything is allocated.
pub(crate) struct Plans {
    pub(crate) forward: Plan,
    backward: Option<BackwardPlan>,
    outputs: Outputs<Layout>,
    gradients: Gradients<Layout>,
}

/// Plans with their tensors.
pub(crate) struct Passes {
    pub(crate) engine: Engine,
    pub(crate) plans: Plans,
    pub(crate) inputs: Tensors,
    pub(crate) outputs: Outputs<Tensor>,
    given: Option<OutputGradients<Tensor>>,
    gradients: Gradients<Tensor>,
    /// By the latest recording, if there is a backward pass.
    saved: Option<Saved>,
}

impl Plans {
    pub(crate) fn new(
        engine: &Engine,
        attention: &Attention,
        inputs: &Layouts,
        outputs: Outputs<Layout>,
        given: Option<&Given>,
    ) -> Result<Self> {
        let Some(given) = given else {
            let forward = engine.plan(attention, inputs, &outputs)?;
            return Ok(Self { forward, backward: None, outputs, gradients: Gradients::new() });
        };
        let statistics = Layout::new(Element::F32, attention.shape(inputs)?.statistics());
        let outputs = outputs.with_statistics(statistics);
        let forward = engine.plan(attention, inputs, &outputs)?;
        let given =
            map_given(given, |array| Layout::from_shape(array.element(), array.values().shape()))?;
        let wanted = inputs.differentiable();
        let gradients = (inputs.iter().filter(|(input, _)| wanted.contains(input)))
            .fold(Gradients::new(), |gradients, (input, &layout)| gradients.with(input, layout));
        let backward = engine.plan_backward(attention, inputs, &outputs, &given, &gradients)?;
        Ok(Self { forward, backward: Some(backward), outputs, gradients })
    }

    /// The families of the kernels that run.
    pub(crate) fn tiles(&self) -> Vec<&'static str> {
        let mut tiles = self.forward.tiles();
        for family in self.backward.iter().flat_map(BackwardPlan::tiles) {
            if !tiles.contains(&family) {
                tiles.push(family);
            }
        }
        tiles
    }

    /// What each pass needs, and the statistics that go from one to the other.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        let backward = self.backward.as_ref().map_or(0, BackwardPlan::scratch_bytes);
        let statistics = self.outputs.statistics().map_or(0, Layout::buffer_size);
        self.forward.scratch_bytes() + backward + statistics
    }

    /// Allocates the results. `given` is laid out as it was planned.
    pub(crate) fn with_tensors(
        self,
        engine: &Engine,
        inputs: Tensors,
        given: Option<&Given>,
    ) -> Result<Passes> {
        let mut outputs = Outputs::new(engine.allocate(*self.outputs.output())?);
        if let Some(&lse) = self.outputs.lse() {
            outputs = outputs.with_lse(engine.allocate(lse)?);
        }
        if let Some(&statistics) = self.outputs.statistics() {
            outputs = outputs.with_statistics(engine.allocate(statistics)?);
        }
        if let Some(&weights) = self.outputs.weights() {
            outputs = outputs.with_weights(engine.allocate(weights)?);
        }
        let gradients = map_gradients(&self.gradients, |_, &layout| engine.allocate(layout))?;
        let given = given.map(|given| upload(engine, given)).transpose()?;
        Ok(Passes {
            engine: engine.clone(),
            plans: self,
            inputs,
            outputs,
            given,
            gradients,
            saved: None,
        })
    }
}

impl Passes {
    pub(crate) fn recording(&mut self) -> Result<Recording> {
        if self.plans.backward.is_none() {
            return self.plans.forward.recording(&self.inputs, &self.outputs);
        }
        let (forward, saved) = self.plans.forward.saving(&self.inputs, &self.outputs)?;
        self.saved = Some(saved);
        Ok(self.backward(self.given.as_ref())?.into_iter().fold(forward, Recording::then))
    }

    /// Runs the backward pass again, from other gradients of the same layouts.
    pub(crate) fn run_backward(&self, given: &Given) -> Result<()> {
        let recording = self.backward(Some(&upload(&self.engine, given)?))?;
        recording.map_or(Ok(()), |recording| block_on(self.engine.submit(&recording)))
    }

    fn backward(&self, given: Option<&OutputGradients<Tensor>>) -> Result<Option<Recording>> {
        let all = self.plans.backward.as_ref().zip(self.saved.as_ref()).zip(given);
        all.map(|((plan, saved), given)| plan.recording(saved, given, &self.gradients)).transpose()
    }

    pub(crate) fn download(&self, tensor: &Tensor) -> Result<ArrayD<f32>> {
        block_on(self.engine.download(tensor))
    }

    pub(crate) fn download_gradients(&self) -> Result<Gradients<ArrayD<f32>>> {
        map_gradients(&self.gradients, |_, tensor| self.download(tensor))
    }

    /// Of the inputs, the output, and their gradients.
    pub(crate) fn tensor_bytes(&self) -> u64 {
        let named = self.inputs.iter().chain(self.gradients.iter()).map(|(_, tensor)| tensor);
        let given = self.given.as_ref().map(OutputGradients::output);
        let tensors = named.chain([self.outputs.output()]).chain(given);
        tensors.map(|tensor| tensor.layout().buffer_size()).sum()
    }
}

/// Two for each multiply-add of the formula's products, over the visible pairs. The forward pass has
/// two products. As is usual, the backward pass counts as five: four gradients, and the scores again.
pub(crate) fn operations(shape: &Shape, pairs: u64, has_backward: bool) -> f64 {
    let (of_keys, of_values) = if has_backward { (4, 3) } else { (1, 1) };
    2.0 * pairs as f64 * (of_keys * shape.head_size + of_values * shape.value_size) as f64
}

pub(crate) fn map_gradients<T, U>(
    gradients: &Gradients<T>,
    convert: impl Fn(Input, &T) -> Result<U>,
) -> Result<Gradients<U>> {
    gradients.iter().try_fold(Gradients::new(), |converted, (input, gradient)| {
        Ok(converted.with(input, convert(input, gradient)?))
    })
}

fn map_given<U>(
    given: &Given,
    convert: impl Fn(&HostTensor) -> Result<U>,
) -> Result<OutputGradients<U>> {
    let converted = OutputGradients::new(convert(given.output())?);
    Ok(match given.lse() {
        Some(lse) => converted.with_lse(convert(lse)?),
        None => converted,
    })
}

fn upload(engine: &Engine, given: &Given) -> Result<OutputGradients<Tensor>> {
    map_given(given, |array| engine.upload(array))
}
