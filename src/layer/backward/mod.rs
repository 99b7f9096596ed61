//! A layer's backward pass. It first recomputes the projections and attention from the input, so
//! nothing is stored between the passes.

pub(super) mod check;
mod pass;

use std::collections::BTreeMap;

use super::Projection::{Output, Query, Value};
use super::call::Operands;
use super::projections::Projections;
use super::{GlobalForm, GradientOf, Layer, LayerCall, LayerGradients, LayerWeights, Projection};
use crate::error::Result;
use crate::kernels::Kernel;
use crate::ops::{
    Accumulator, BackwardPlan, Context, LinearBackward, LinearGradients, NormBackward, NormWeight,
    PaddingFilter, Plan, Reuse, Rotation, Writing,
};
use crate::runtime::{Commands, Factors, Named, Scratch, Summation, View};
use crate::spec::GRAD_OUTPUT;
use crate::tensor::{Layout, Window};
use pass::Pass;

/// The f32 tensors that gradients are added up in.
type GradientSums = BTreeMap<GradientOf, View>;

#[derive(Debug)]
pub(crate) struct LayerBackwardPlan {
    pub(crate) projections: Projections,
    weights: LayerWeights,
    attention: Plan,
    /// Absent where only the output projection's gradients are wanted.
    attention_backward: Option<BackwardPlan>,
    inverse_rotation: Option<Rotation>,
    /// For each projection whose heads are normed and need a gradient.
    norms: BTreeMap<Projection, NormBackward>,
    filter: PaddingFilter,
    /// In the order of [`Projection`].
    linears: Vec<LinearBackward>,
    /// Attention's backward pass has those of the extra inputs.
    accumulators: BTreeMap<GradientOf, Accumulator>,
    wanted: Vec<GradientOf>,
    has_memory: bool,
}

impl LayerBackwardPlan {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        layer: &Layer,
        weights: &LayerWeights,
        call: &LayerCall<'_, T>,
        gradients: &LayerGradients<T>,
    ) -> Result<Self> {
        let context = &context.with_kernel(Kernel::Fused);
        layer.check()?;
        let (all_weights, weights) = (weights, weights.checked(layer)?);
        let unbound = |tensor: &T| View::scratch(Scratch::UNBOUND, *tensor.as_ref());
        let (operands, gradients) = (&call.operands.map(unbound), &gradients.map(unbound));
        check::call(layer, !weights.is_empty(), operands, &call.cache)?;
        check::gradients(&context.runtime, all_weights, operands, gradients)?;

        let mut projections =
            Projections::compile(context, layer, all_weights, operands, Default::default())?;
        projections.keeps_unnormed = true;
        let pass = Pass::new(&projections, operands, gradients)?;
        let attention =
            Plan::new(context, &layer.attention, &pass.inputs, &pass.outputs, Reuse::Never)?;
        let attention_backward =
            pass.of_attention().map(|call| BackwardPlan::new(context, &layer.attention, &call));
        let attention_backward = attention_backward.transpose()?;
        let rotates = pass.head_gradients.iter().any(|(projection, _)| projection.role() != Value);
        let queries = *pass.heads(Query, &pass.gradient(Query)?)?.layout();
        let rotary = layer.rotary.as_ref().filter(|_| rotates);
        let inverse_rotation =
            rotary.map(|rotary| Rotation::inverse(context, rotary, &queries, &queries));
        let mut norms = BTreeMap::new();
        for (projection, gradient) in &pass.head_gradients {
            let Some((weight, epsilon)) = projections.norm(*projection).zip(layer.norm_epsilon)
            else {
                continue;
            };
            let given = *pass.heads(*projection, gradient)?.layout();
            let unnormed = projections.heads(*projection, operands.tokens_of(*projection))?;
            let parameters = NormWeight { weight: weight.clone(), epsilon };
            let wants_weight =
                GradientOf::norm_of(*projection).is_some_and(|of| gradients.wants(of));
            let read = [&given, unnormed.layout()];
            norms.insert(
                *projection,
                NormBackward::new(context, parameters, read, Some(&given), wants_weight)?,
            );
        }
        let linears = Projection::ALL.into_iter().zip(weights).map(|(projection, weights)| {
            let wanted = pass.wanted_of(projection);
            LinearBackward::new(context, weights, pass.read_by(projection)?.layout(), &wanted)
        });
        let own = gradients.wanted.iter().filter(|(of, _)| !matches!(of, GradientOf::Extra(_)));
        let accumulators = own.map(|(&of, (gradient, _))| {
            Ok((of, Accumulator::new(context, of.name(), gradient.layout())?))
        });
        let (given, filtered) = (gradients.output.layout(), pass.given.layout());
        Ok(Self {
            attention,
            attention_backward,
            weights: all_weights.clone(),
            norms,
            inverse_rotation: inverse_rotation.transpose()?,
            filter: PaddingFilter::new(context, &pass.inputs, given, filtered)?,
            linears: linears.collect::<Result<_>>()?,
            accumulators: accumulators.collect::<Result<_>>()?,
            wanted: gradients.wanted.keys().copied().collect(),
            has_memory: operands.memory.is_some(),
            projections,
        })
    }

    /// For operands that a forward pass has checked.
    pub(super) fn commands(
        &self,
        operands: &Operands<View>,
        gradients: &LayerGradients<View>,
    ) -> Result<Commands> {
        let (projections, weights) = (&self.projections, &self.weights);
        check::as_planned(self, operands, gradients)?;
        check::gradients(&projections.runtime, weights, operands, gradients)?;
        check::buffers(weights, operands, gradients)?;

        let pass = Pass::new(projections, operands, gradients)?;
        // These check the call too, so they are made even if no gradient needs them.
        let recomputing = projections
            .keys_and_values(operands)?
            .then(projections.queries(operands, None)?)
            .then(self.attention.commands(&pass.inputs, &pass.outputs)?);
        // This comes first, since the input's gradient may overwrite the output's.
        let mut commands =
            self.filter.commands(&pass.inputs, (GRAD_OUTPUT, &gradients.output), &pass.given)?;
        if self.attention_backward.is_some() || gradients.wants(GradientOf::Weight(Output)) {
            commands.append(recomputing);
        }
        let mut sums = GradientSums::new();
        for (&of, accumulator) in &self.accumulators {
            let (gradient, adds) = &gradients.wanted[&of];
            sums.insert(of, accumulator.start(&mut commands, (of.name(), gradient), *adds)?);
        }
        if operands.projected.is_none() {
            self.through_output(&mut commands, &pass, &sums)?;
        }
        if let Some((plan, call)) = self.attention_backward.as_ref().zip(pass.of_attention()) {
            commands.append(plan.commands(&call)?);
        }
        for (projection, gradient) in &pass.head_gradients {
            self.through_heads(&mut commands, &pass, *projection, gradient, &sums)?;
        }
        for (&of, accumulator) in &self.accumulators {
            accumulator.finish(&mut commands, (of.name(), &gradients.wanted[&of].0))?;
        }
        Ok(commands)
    }

    fn through_output(
        &self,
        commands: &mut Commands,
        pass: &Pass<'_>,
        sums: &GradientSums,
    ) -> Result<()> {
        let (gradient, mut sums) = (pass.gradient(Output)?, sums_of(pass, Output, sums));
        if self.attention_backward.is_some() {
            sums.input = Some((GRAD_OUTPUT, &gradient));
            self.clear(commands, &gradient)?;
        }
        let tensors = [&pass.given, &pass.read_by(Output)?];
        self.linears[Output as usize].add(
            commands,
            tensors,
            Factors::Seen,
            Window::default(),
            &sums,
        )
    }

    /// From the gradient of a projection's heads to those of all that made them.
    fn through_heads(
        &self,
        commands: &mut Commands,
        pass: &Pass<'_>,
        projection: Projection,
        gradient: &View,
        sums: &GradientSums,
    ) -> Result<()> {
        let (rows, tokens) = (pass.rows(projection), pass.read_by(projection)?);
        // The attended values' gradient has no more use for its memory.
        let mut spare = pass.gradient(Output)?.with_layout(*gradient.layout());
        let mut gradient = gradient.clone();
        let heads = |joined: &View| pass.heads(projection, joined);
        if let Some(rotation) =
            self.inverse_rotation.as_ref().filter(|_| projection.role() != Value)
        {
            commands.append(rotation.commands(
                &heads(&gradient)?,
                &heads(&spare)?,
                rows.angles(),
            )?);
            std::mem::swap(&mut gradient, &mut spare);
        }
        let unnormed = self.projections.unnormed(projection, &tokens)?;
        if let Some((norm, unnormed)) = self.norms.get(&projection).zip(unnormed) {
            let of_weight =
                GradientOf::norm_of(projection).and_then(|of| Some((of.name(), sums.get(&of)?)));
            let of_input = Some(((GRAD_OUTPUT, &heads(&spare)?), Writing::Replacing));
            norm.commands(commands, [&heads(&gradient)?, &unnormed], of_weight, of_input)?;
            gradient = spare;
        }
        if self.linears.is_empty() {
            let summation = Summation::of_floats(&self.projections.runtime)?;
            let wanted =
                sums_of(pass, projection, sums).input.filter(|_| !gradient.layout().is_empty());
            return wanted.map_or(Ok(()), |sums| summation.add(commands, &gradient, sums));
        }
        let add = |commands: &mut Commands, projection: Projection, rows| {
            let sums = sums_of(pass, projection, sums);
            self.linears[projection as usize].add(
                commands,
                [&gradient, &tokens],
                Factors::MayBeUnseen,
                rows,
                &sums,
            )
        };
        let layer = &self.projections.layer;
        let global_rows = || rows.global_windows(layer, tokens.layout()).into_iter();
        if projection == Projection::QueryGlobal {
            // No other row's global query is ever read.
            return global_rows().try_for_each(|rows| add(commands, projection, rows));
        }
        if let (GlobalForm::Replacing, Some(global)) = (layer.global_form, projection.global()) {
            for rows in global_rows() {
                add(commands, global, rows.clone())?;
                self.clear(commands, &gradient.window(rows))?;
            }
        }
        add(commands, projection, Window::default())
    }

    fn clear(&self, commands: &mut Commands, gradient: &View) -> Result<()> {
        Summation::of_floats(&self.projections.runtime)?.clear(commands, (GRAD_OUTPUT, gradient))
    }
}

/// Those of the caller's gradients that a projection adds to.
fn sums_of<'a>(
    pass: &Pass<'_>,
    projection: Projection,
    sums: &'a GradientSums,
) -> LinearGradients<Named<'a>> {
    let named = |of: GradientOf| Some((of.name(), sums.get(&of)?));
    LinearGradients {
        input: pass.source_of(projection).and_then(named),
        weight: named(GradientOf::Weight(projection)),
        bias: named(GradientOf::Bias(projection)),
    }
}
