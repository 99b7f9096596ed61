//! The backward pass of a linear map or a norm by itself, on the caller's gradients.

use std::collections::BTreeMap;

use super::norm::NormBackward;
use super::relay::Writing;
use super::{Accumulator, Cast, Context, Linear, LinearBackward, LinearGradients, RmsNorm};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Factors, Runtime, Scratch, View, check_buffers, check_in_place};
use crate::spec::OperationTensor::{self, Bias, Input, Weight};
use crate::spec::{GRAD_OUTPUT, OperationGradients};
use crate::tensor::{Element, Layout, Window, check_floats, with_columns};

#[derive(Debug)]
pub(crate) struct OperationBackward {
    pub(crate) runtime: Runtime,
    operation: Differentiated,
    signature: Signature,
    /// For each gradient that is summed.
    accumulators: BTreeMap<OperationTensor, Accumulator>,
    wanted: Vec<OperationTensor>,
}

#[derive(Debug)]
enum Differentiated {
    /// With its scale, and what makes the output's gradient f32.
    Linear(Box<LinearBackward>, f32, Cast),
    Norm(Box<NormBackward>),
}

/// An operation's weight and any bias, and the columns of its input and its output.
#[derive(Debug)]
struct Signature {
    weight: View,
    bias: Option<View>,
    columns: [usize; 2],
}

impl Signature {
    fn check(&self, input: &Layout, gradients: &OperationGradients<Layout>) -> Result<()> {
        check_floats("input", input, &with_columns(input, self.columns[0]))?;
        check_floats(GRAD_OUTPUT, &gradients.output, &with_columns(input, self.columns[1]))?;
        gradients.wanted.iter().try_for_each(|(of, (gradient, _))| {
            let own = match (of, &self.bias) {
                (Input, _) => input,
                (Weight, _) => self.weight.layout(),
                (Bias, Some(bias)) => bias.layout(),
                (Bias, None) => return Err(Error::presence(of.name(), "a bias", "none")),
            };
            check_floats(of.name(), gradient, own.shape())
        })
    }
}

impl OperationBackward {
    pub(crate) fn of_linear(
        context: &Context,
        linear: &Linear,
        input: &Layout,
        gradients: &OperationGradients<Layout>,
    ) -> Result<Self> {
        let (weights, [outputs, inputs]) = (&linear.weights, linear.weights.shape());
        let (weight, bias) = (weights.weight.clone(), weights.bias.clone());
        let signature = Signature { weight, bias, columns: [inputs, outputs] };
        signature.check(input, gradients)?;
        let [of_input, weight, bias] = [Input, Weight, Bias].map(|of| gradients.get(of));
        let wanted = LinearGradients { input: of_input, weight, bias };
        let backward = LinearBackward::new(context, weights, input, &wanted)?.into();
        let cast = Cast::new(context, &gradients.output, &floats_like(&gradients.output)?)?;
        Self::new(
            context,
            Differentiated::Linear(backward, linear.scale, cast),
            signature,
            gradients,
        )
    }

    pub(crate) fn of_norm(
        context: &Context,
        norm: &RmsNorm,
        input: &Layout,
        gradients: &OperationGradients<Layout>,
    ) -> Result<Self> {
        let (parameters, weight) = (norm.parameters.clone(), norm.parameters.weight.clone());
        let signature = Signature { columns: [weight.layout().dims()[3]; 2], weight, bias: None };
        signature.check(input, gradients)?;
        let (read, of_input) = ([&gradients.output, input], gradients.get(Input));
        let backward =
            NormBackward::new(context, parameters, read, of_input, gradients.wants(Weight));
        Self::new(context, Differentiated::Norm(backward?.into()), signature, gradients)
    }

    fn new(
        context: &Context,
        operation: Differentiated,
        signature: Signature,
        gradients: &OperationGradients<Layout>,
    ) -> Result<Self> {
        // A norm writes each row's gradient once.
        let is_summed = |of| of != Input || matches!(operation, Differentiated::Linear(..));
        let summed = gradients.wanted.iter().filter(|&(&of, _)| is_summed(of));
        let accumulators = summed
            .map(|(&of, (gradient, _))| Ok((of, Accumulator::new(context, of.name(), gradient)?)));
        let (accumulators, wanted) =
            (accumulators.collect::<Result<_>>()?, gradients.wanted.keys().copied().collect());
        Ok(Self { runtime: context.runtime.clone(), operation, signature, accumulators, wanted })
    }

    pub(crate) fn commands(
        &self,
        input: &View,
        gradients: &OperationGradients<View>,
    ) -> Result<Commands> {
        self.check(input, gradients)?;
        let mut commands = Commands::new(&self.runtime);
        let start = |commands: &mut Commands, of: OperationTensor| {
            let Some((gradient, adds)) = gradients.wanted.get(&of) else { return Ok(None) };
            self.runtime
                .check_buffer_size(of.name(), floats_like(gradient.layout())?.buffer_size())?;
            self.accumulators[&of].start(commands, (of.name(), gradient), *adds).map(Some)
        };
        match &self.operation {
            Differentiated::Norm(norm) => {
                let sums = start(&mut commands, Weight)?;
                let of_input = gradients.wanted.get(&Input).map(|(gradient, adds)| {
                    (
                        (Input.name(), gradient),
                        if *adds { Writing::Adding } else { Writing::Replacing },
                    )
                });
                let of_weight = sums.as_ref().map(|sums| (Weight.name(), sums));
                norm.commands(&mut commands, [&gradients.output, input], of_weight, of_input)?;
            }
            Differentiated::Linear(linear, scale, cast) => {
                // The bias is not scaled. It comes first, since the input's gradient may overwrite the output's.
                for (scale, [of_input, weight, bias]) in
                    [(1.0, [None, None, Some(Bias)]), (*scale, [Some(Input), Some(Weight), None])]
                {
                    let wanted =
                        [of_input, weight, bias].map(|of| of.filter(|&of| gradients.wants(of)));
                    if wanted == [None; 3] {
                        continue;
                    }
                    let given = self.in_floats(&mut commands, cast, gradients, scale)?;
                    let mut sums = [None, None, None];
                    for of in wanted.into_iter().flatten() {
                        sums[of as usize] = start(&mut commands, of)?;
                    }
                    let [of_input, weight, bias] = [Input, Weight, Bias]
                        .map(|of| sums[of as usize].as_ref().map(|sums| (of.name(), sums)));
                    let sums = LinearGradients { input: of_input, weight, bias };
                    linear.add(
                        &mut commands,
                        [&given, input],
                        Factors::Seen,
                        Window::default(),
                        &sums,
                    )?;
                }
            }
        }
        for (of, accumulator) in &self.accumulators {
            accumulator.finish(&mut commands, (of.name(), &gradients.wanted[of].0))?;
        }
        Ok(commands)
    }

    fn check(&self, input: &View, gradients: &OperationGradients<View>) -> Result<()> {
        let Signature { weight, bias, .. } = &self.signature;
        gradients.check_planned(&self.wanted, OperationTensor::name)?;
        self.signature.check(input.layout(), &gradients.map(|view| *view.layout()))?;
        let mut read = vec![("input", input), ("weight", weight)];
        read.extend(bias.iter().map(|bias| ("bias", bias)));
        let written = Vec::from_iter(gradients.wanted.iter().map(|(of, own)| (of.name(), &own.0)));
        check_buffers(&read, &written)?;
        let given = [(GRAD_OUTPUT, &gradients.output)];
        let (of_input, others): (Vec<_>, Vec<_>) =
            written.iter().partition(|(name, _)| *name == Input.name());
        check_in_place(&given, &of_input)?;
        check_buffers(&given, &others)
    }

    /// The output's gradient times `scale`, in f32 and in a buffer that no other gradient is in.
    fn in_floats(
        &self,
        commands: &mut Commands,
        cast: &Cast,
        gradients: &OperationGradients<View>,
        scale: f32,
    ) -> Result<View> {
        let given = &gradients.output;
        let is_apart = !gradients.wanted.values().any(|(own, _)| own.shares_buffer(given));
        if is_apart && scale == 1.0 && given.layout().element() == Element::F32 {
            return Ok(given.clone());
        }
        let copy = View::scratch(Scratch(GRAD_OUTPUT), floats_like(given.layout())?);
        self.runtime.check_buffer_size(GRAD_OUTPUT, copy.layout().buffer_size())?;
        commands.append(cast.scaling((GRAD_OUTPUT, given), (GRAD_OUTPUT, &copy), scale)?);
        Ok(copy)
    }
}

fn floats_like(layout: &Layout) -> Result<Layout> {
    Layout::from_shape(Element::F32, layout.shape())
}
