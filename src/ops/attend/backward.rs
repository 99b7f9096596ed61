//! Plans of the backward pass.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::plan::Checked;
use super::{Plan, Reuse};
use crate::call::{Operand, STATISTICS};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::ops::{Accumulator, Context};
use crate::runtime::{Commands, Scratch, View, check_buffers};
use crate::schedule::Axis::{Head, Item, Row, Whole};
use crate::spec::{
    Attention, GRAD_LSE, GRAD_OUTPUT, Gradients, Input, Inputs, OutputGradients, Outputs,
};
use crate::tensor::{Layout, check_floats};
use crate::terms::operand;

/// The tensors of a backward pass.
pub(crate) struct BackwardCall<'a, T> {
    pub(crate) inputs: &'a Inputs<T>,
    /// What the forward pass wrote.
    pub(crate) outputs: &'a Outputs<T>,
    pub(crate) output_gradients: &'a OutputGradients<T>,
    pub(crate) gradients: &'a Gradients<T>,
}

#[derive(Debug)]
pub(crate) struct BackwardPlan {
    pub(crate) plan: Plan,
    accumulators: BTreeMap<Input, Accumulator>,
    /// What the latest commands needed.
    scratch_bytes: AtomicU64,
}

impl<T: AsRef<Layout>> BackwardCall<'_, T> {
    /// The tensors that are read, in the order of the call's operands.
    fn read(&self) -> impl Iterator<Item = (&'static str, &T)> {
        let inputs = self.inputs.iter().map(|(input, tensor)| (input.name(), tensor));
        let saved = self.outputs.statistics().map(|statistics| (STATISTICS, statistics));
        let saved = self.outputs.named().take(1).chain(saved);
        let given = [(GRAD_OUTPUT, self.output_gradients.output())];
        inputs
            .chain(saved)
            .chain(given)
            .chain(self.output_gradients.lse().map(|lse| (GRAD_LSE, lse)))
    }

    /// Its operands end with the f32 sums of the wanted gradients.
    fn checked(&self, attention: &Attention) -> Result<Checked> {
        self.inputs.check_backward()?;
        let layout = |tensor: &T| *tensor.as_ref();
        let Some(statistics) = self.outputs.statistics() else {
            let expected = "those that the forward pass wrote through Outputs::with_statistics";
            return Err(Error::presence(STATISTICS, expected, "none"));
        };
        let saved = Outputs::new(layout(self.outputs.output())).with_statistics(layout(statistics));
        let mut checked =
            Checked::new(attention, &self.inputs.map(|_, tensor| layout(tensor)), &saved)?;
        let (given, call) = (self.output_gradients.map(layout), &mut checked.call);
        given.check(&call.shape)?;
        call.operands.push(Operand {
            name: GRAD_OUTPUT,
            layout: *given.output(),
            axes: [Item, Head, Row, Whole],
        });
        let of_lse = |&layout| Operand { name: GRAD_LSE, layout, axes: [Whole, Item, Head, Row] };
        call.operands.extend(given.lse().map(of_lse));
        for (input, gradient) in self.gradients.iter() {
            let (name, own) = (input.gradient_name(), self.inputs.wanted(input)?.as_ref());
            check_floats(name, gradient.as_ref(), own.shape())?;
            let sums = Accumulator::layout(gradient.as_ref())?.with_rank(own.shape().len());
            call.operands.push(Operand { name, ..operand(input, sums) });
        }
        Ok(checked)
    }
}

impl BackwardPlan {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        attention: &Attention,
        call: &BackwardCall<'_, T>,
    ) -> Result<Self> {
        let checked = call.checked(attention)?;
        let plan = Plan::of_checked(
            &context.with_kernel(Kernel::Fused),
            attention,
            &checked,
            Reuse::Never,
        )?;
        let accumulators = call.gradients.iter().map(|(input, gradient)| {
            Ok((input, Accumulator::new(context, input.gradient_name(), gradient.as_ref())?))
        });
        let accumulators = accumulators.collect::<Result<_>>()?;
        let planned = Self { plan, accumulators, scratch_bytes: AtomicU64::new(0) };
        // The terms' sums and products choose their own scratch memory, so only commands tell its size.
        let unbound = |tensor: &T| View::scratch(Scratch::UNBOUND, *tensor.as_ref());
        let read: Vec<_> = call.read().map(|(_, tensor)| unbound(tensor)).collect();
        drop(planned.record(&checked, read.iter().collect(), &call.gradients.map(unbound))?);
        Ok(planned)
    }

    pub(crate) fn commands(&self, call: &BackwardCall<'_, View>) -> Result<Commands> {
        let checked = call.checked(self.plan.attention())?;
        self.plan.check(&checked)?;
        let read: Vec<_> = call.read().collect();
        let written = call.gradients.iter().map(|(input, view)| (input.gradient_name(), view));
        check_buffers(&read, &written.collect::<Vec<_>>())?;
        self.record(&checked, read.into_iter().map(|(_, view)| view).collect(), call.gradients)
    }

    /// At the latest lengths.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        self.scratch_bytes.load(Relaxed) + self.plan.schedule_bytes()
    }

    fn record(
        &self,
        checked: &Checked,
        read: Vec<&View>,
        gradients: &Gradients<View>,
    ) -> Result<Commands> {
        let runtime = &self.plan.runtime;
        let (mut commands, mut sums) = (Commands::new(runtime), Vec::new());
        for (input, gradient) in gradients.iter() {
            let name = input.gradient_name();
            runtime
                .check_buffer_size(name, Accumulator::layout(gradient.layout())?.buffer_size())?;
            sums.push(self.accumulators[&input].start(
                &mut commands,
                (name, gradient),
                gradients.adds_to(input),
            )?);
        }
        commands.append(self.plan.record(checked, &[read, sums.iter().collect()].concat())?);
        for (input, gradient) in gradients.iter() {
            self.accumulators[&input].finish(&mut commands, (input.gradient_name(), gradient))?;
        }
        self.scratch_bytes.store(commands.scratch_bytes(), Relaxed);
        Ok(commands)
    }
}
