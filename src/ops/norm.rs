//! The RMS norm of each row, and its gradients.

use super::Context;
use super::pointwise::{BlockValues, Pointwise};
use super::relay::Writing;
use crate::error::{Error, Result};
use crate::runtime::{
    Commands, Named, Params, Scratch, Shader, Storage, Summation, Usage, View, check_buffers,
    check_in_place,
};
use crate::spec::{GRAD_OUTPUT, check_size};
use crate::tensor::{Element, Layout, check_floats, with_columns};

/// Up to here, no thread adds more than `MOST_ADDITIONS` squares to a sum.
const MOST_COLUMNS: usize = 1 << 17;
/// Each row's share of the weight's gradient.
const SHARES: Scratch = Scratch("norm shares");

/// A norm's parameters.
#[derive(Clone, Debug)]
pub(crate) struct NormWeight {
    pub(crate) weight: View,
    pub(crate) epsilon: f32,
}

#[derive(Clone, Debug)]
pub(crate) struct RmsNorm {
    pub(super) parameters: NormWeight,
    kernel: Pointwise,
}

#[derive(Debug)]
pub(crate) struct NormBackward {
    parameters: NormWeight,
    of_input: Option<Pointwise>,
    of_weight: Option<Pointwise>,
}

impl NormWeight {
    fn columns(&self) -> usize {
        self.weight.layout().dims()[3]
    }

    fn check(&self) -> Result<()> {
        check_floats("weight", self.weight.layout(), &[self.columns()])?;
        check_size("weight", self.columns(), MOST_COLUMNS)?;
        if !(self.epsilon.is_normal() && self.epsilon > 0.0) {
            return Err(Error::value("epsilon", "a positive finite number", self.epsilon));
        }
        self.weight.check("weight", Usage::Storage)
    }

    fn shader(&self, pass: &'static str, input: &Layout) -> Shader {
        Shader::new("ops/norm")
            .define("pass", pass)
            .define("row_lanes", if self.columns() <= 256 { 8_usize } else { 64 })
            .reads("input", Storage::quads(input))
            .reads("weight", Storage::quads(self.weight.layout()))
    }

    fn run(
        &self,
        kernel: &Pointwise,
        inputs: &[Named<'_>],
        output: Named<'_>,
        writing: Writing,
    ) -> Result<Commands> {
        let params = Params::default().with("epsilon", self.epsilon);
        let values = |_: &_| BlockValues { params: params.clone(), by_row: None };
        kernel.writing(&[inputs, &[("weight", &self.weight)]].concat(), output, writing, values)
    }
}

impl RmsNorm {
    pub(crate) fn new(
        context: &Context,
        parameters: NormWeight,
        input: &Layout,
        output: &Layout,
    ) -> Result<Self> {
        parameters.check()?;
        check_shapes(&parameters, input, output)?;
        let kernel = Pointwise::new(context, parameters.shader("forward", input), output, None)?;
        Ok(Self { parameters, kernel })
    }

    pub(crate) fn commands(&self, input: &View, output: &View) -> Result<Commands> {
        check_shapes(&self.parameters, input.layout(), output.layout())?;
        let (inputs, output) = ([("input", input)], ("output", output));
        check_in_place(&inputs, &[output])?;
        check_buffers(&[("weight", &self.parameters.weight)], &[output])?;
        self.parameters.run(&self.kernel, &inputs, output, Writing::Replacing)
    }
}

impl NormBackward {
    /// For tensors that have been checked. `of_input` is the input's gradient, if that is wanted.
    pub(crate) fn new(
        context: &Context,
        parameters: NormWeight,
        [given, input]: [&Layout; 2],
        of_input: Option<&Layout>,
        wants_weight: bool,
    ) -> Result<Self> {
        let compile = |pass, output: &Layout| {
            let shader = parameters.shader(pass, input).reads(GRAD_OUTPUT, Storage::quads(given));
            Pointwise::new(context, shader, output, None)
        };
        Summation::of_floats(&context.runtime)?;
        let of_weight = wants_weight.then(|| compile("weight", &shares_of(input))).transpose()?;
        let of_input = of_input.map(|gradient| compile("input", gradient)).transpose()?;
        Ok(Self { parameters, of_input, of_weight })
    }

    /// Adds to the f32 sums of the weight's gradient, and then writes the input's, which may be `given`.
    pub(crate) fn commands(
        &self,
        commands: &mut Commands,
        [given, input]: [&View; 2],
        of_weight: Option<Named<'_>>,
        of_input: Option<(Named<'_>, Writing)>,
    ) -> Result<()> {
        let (parameters, inputs) = (&self.parameters, [("input", input), (GRAD_OUTPUT, given)]);
        if let Some((kernel, sums)) = self.of_weight.as_ref().zip(of_weight) {
            let shares = View::scratch(SHARES, shares_of(input.layout()));
            kernel.runtime.check_buffer_size(sums.0, shares.layout().buffer_size())?;
            commands.append(parameters.run(
                kernel,
                &inputs,
                (sums.0, &shares),
                Writing::Replacing,
            )?);
            if !shares.layout().is_empty() {
                Summation::of_floats(&kernel.runtime)?.add(commands, &shares, sums)?;
            }
        }
        if let Some((kernel, (gradient, writing))) = self.of_input.as_ref().zip(of_input) {
            commands.append(parameters.run(kernel, &inputs, gradient, writing)?);
        }
        Ok(())
    }
}

fn shares_of(input: &Layout) -> Layout {
    Layout::new(Element::F32, input.dims())
}

fn check_shapes(parameters: &NormWeight, input: &Layout, output: &Layout) -> Result<()> {
    check_floats("input", input, &with_columns(input, parameters.columns()))?;
    check_floats("output", output, input.shape())
}
