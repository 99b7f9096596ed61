//! Operations that are planned for both passes, on tensors that stay the same from step to step.

use anyhow::Result;
use example_support::first_rows;
use wgpu_attention::OperationTensor::{Input, Weight};
use wgpu_attention::{
    Cast, Element, Engine, Layout, Linear, LinearWeights, OperationBackward, OperationGradients,
    Recording, RmsNorm, Tensor,
};

/// A tensor, with the gradient of the loss with respect to it.
#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) value: Tensor,
    pub(crate) gradient: Tensor,
}

impl Variable {
    pub(crate) fn new(engine: &Engine, rows: usize, width: usize) -> Result<Self> {
        let allocate = || engine.allocate(Layout::new(Element::F32, [rows, width]));
        Ok(Self { value: allocate()?, gradient: allocate()? })
    }

    /// Another value with the same gradient. A block keeps its values for the backward pass, while
    /// the next block may overwrite its gradients.
    pub(crate) fn next(&self, engine: &Engine) -> Result<Self> {
        Ok(Self { value: engine.allocate(*self.value.layout())?, gradient: self.gradient.clone() })
    }

    pub(crate) fn first_rows(&self, rows: usize) -> Result<Self> {
        Ok(Self {
            value: first_rows(&self.value, rows)?,
            gradient: first_rows(&self.gradient, rows)?,
        })
    }
}

/// Whether a pass overwrites a tensor, or is one of several that sum into it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Writes {
    First,
    Adding,
}

enum Forward {
    Linear(Linear),
    Norm(RmsNorm),
}

/// A linear map or a norm.
pub(crate) struct Stage {
    forward: Forward,
    backward: OperationBackward,
    ends: [Variable; 2],
    /// Only an adapter has one.
    weight_gradient: Option<Tensor>,
}

impl Stage {
    pub(crate) fn frozen(
        engine: &Engine,
        weights: &LinearWeights,
        ends: [&Variable; 2],
    ) -> Result<Self> {
        Self::new(
            engine,
            Forward::Linear(Linear::new(engine, weights, &ends[0].value, &ends[1].value)?),
            ends,
            None,
        )
    }

    pub(crate) fn trained(
        engine: &Engine,
        weight: &Variable,
        scale: f32,
        ends: [&Variable; 2],
    ) -> Result<Self> {
        let linear = Linear::new(
            engine,
            &LinearWeights::new(&weight.value),
            &ends[0].value,
            &ends[1].value,
        )?;
        Self::new(
            engine,
            Forward::Linear(linear.scaled(scale)?),
            ends,
            Some(weight.gradient.clone()),
        )
    }

    pub(crate) fn norm(
        engine: &Engine,
        weight: &Tensor,
        epsilon: f32,
        ends: [&Variable; 2],
    ) -> Result<Self> {
        let norm = RmsNorm::new(engine, weight, epsilon, &ends[0].value, &ends[1].value)?;
        Self::new(engine, Forward::Norm(norm), ends, None)
    }

    fn new(
        engine: &Engine,
        forward: Forward,
        [input, output]: [&Variable; 2],
        weight_gradient: Option<Tensor>,
    ) -> Result<Self> {
        let wanted = wanted([input, output], weight_gradient.as_ref(), Writes::First);
        let backward = match &forward {
            Forward::Linear(linear) => linear.backward(engine, &input.value, &wanted)?,
            Forward::Norm(norm) => norm.backward(engine, &input.value, &wanted)?,
        };
        Ok(Self { forward, backward, ends: [input.clone(), output.clone()], weight_gradient })
    }

    /// A norm always overwrites its output.
    pub(crate) fn forward(&self, rows: usize, writes: Writes) -> Result<Recording> {
        let [input, output] = self.ends(rows)?.map(|own| own.value);
        Ok(match (&self.forward, writes) {
            (Forward::Linear(linear), Writes::First) => linear.recording(&input, &output),
            (Forward::Linear(linear), Writes::Adding) => linear.adding_to(&input, &output),
            (Forward::Norm(norm), _) => norm.recording(&input, &output),
        }?)
    }

    pub(crate) fn backward(&self, rows: usize, writes: Writes) -> Result<Recording> {
        let [input, output] = self.ends(rows)?;
        let wanted = wanted([&input, &output], self.weight_gradient.as_ref(), writes);
        Ok(self.backward.recording(&input.value, &wanted)?)
    }

    fn ends(&self, rows: usize) -> Result<[Variable; 2]> {
        Ok([self.ends[0].first_rows(rows)?, self.ends[1].first_rows(rows)?])
    }
}

fn wanted(
    [input, output]: [&Variable; 2],
    weight: Option<&Tensor>,
    writes: Writes,
) -> OperationGradients<Tensor> {
    let given = OperationGradients::new(&output.gradient);
    let wanted = weight.into_iter().fold(given, |all, gradient| all.with(Weight, gradient));
    match writes {
        Writes::First => wanted.with(Input, &input.gradient),
        Writes::Adding => wanted.adding_to(Input, &input.gradient),
    }
}

/// A sublayer's residual connection and its norm. The hidden state has one gradient throughout, to
/// which each norm adds.
pub(crate) struct Branch {
    norm: Stage,
    copy: Cast,
    input: Tensor,
    /// What the sublayer adds to.
    pub(crate) output: Variable,
}

impl Branch {
    pub(crate) fn new(
        engine: &Engine,
        weight: &Tensor,
        epsilon: f32,
        [hidden, normed]: [&Variable; 2],
    ) -> Result<Self> {
        Ok(Self {
            norm: Stage::norm(engine, weight, epsilon, [hidden, normed])?,
            copy: Cast::new(engine, &hidden.value, &hidden.value)?,
            input: hidden.value.clone(),
            output: hidden.next(engine)?,
        })
    }

    pub(crate) fn forward(&self, rows: usize) -> Result<Recording> {
        let (input, output) =
            (first_rows(&self.input, rows)?, first_rows(&self.output.value, rows)?);
        Ok(self.copy.recording(&input, &output)?.then(self.norm.forward(rows, Writes::First)?))
    }

    pub(crate) fn backward(&self, rows: usize) -> Result<Recording> {
        self.norm.backward(rows, Writes::Adding)
    }
}
