//! Plans of the backward pass.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::plan::Checked;
use super::{Plan, Reuse};
use crate::call::{Access, Direction, OUTPUT, Operand, STATISTICS};
use crate::error::Result;
use crate::kernels::{Kernel, Tiling};
use crate::ops::{Accumulator, Context};
use crate::runtime::{Commands, Runtime, Scratch, Storage, View, check_buffers};
use crate::schedule::Axis::{Head, Item, Row, Whole};
use crate::spec::{
    Attention, GRAD_LSE, GRAD_OUTPUT, Gradients, Input, Inputs, OutputGradients, Outputs,
};
use crate::tensor::{Element, Layout, check_floats};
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
    /// The forward pass once more, in f32, where the saved output is rounded. Each pair's gradient is a
    /// difference from that output, which values with a large common part would leave all rounding.
    exact: Option<Plan>,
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

    /// Whether a gradient depends on the output, and that has been through 16 bits.
    fn needs_exact_output(&self, context: &Context) -> bool {
        let element = |tensor: &T| tensor.as_ref().element();
        let has_rounded_weights = context.tiling == Tiling::Matrix
            && element(self.inputs.required(Input::V)) == Element::F16;
        let is_rounded = element(self.outputs.output()) != Element::F32 || has_rounded_weights;
        is_rounded && self.gradients.iter().any(|(of, _)| !matches!(of, Input::V | Input::VGlobal))
    }

    /// Its operands end with the f32 sums of the wanted gradients.
    pub(super) fn checked(&self, attention: &Attention) -> Result<Checked> {
        self.inputs.check_backward()?;
        let layout = |tensor: &T| *tensor.as_ref();
        let statistics = self.outputs.needed_statistics(STATISTICS)?;
        let saved = Outputs::new(layout(self.outputs.output())).with_statistics(layout(statistics));
        let mut checked = Checked::of(
            Direction::Backward,
            attention,
            &self.inputs.map(|_, tensor| layout(tensor)),
            &saved,
        )?;
        let (given, call) = (self.output_gradients.map(layout), &mut checked.call);
        given.check(&call.shape)?;
        let access = Access::Read;
        call.operands.push(Operand {
            name: GRAD_OUTPUT,
            layout: *given.output(),
            axes: [Item, Head, Row, Whole],
            access,
        });
        let of_lse =
            |&layout| Operand { name: GRAD_LSE, layout, axes: [Whole, Item, Head, Row], access };
        call.operands.extend(given.lse().map(of_lse));
        for (input, gradient) in self.gradients.iter() {
            let (name, own) = (input.gradient_name(), self.inputs.wanted(input)?.as_ref());
            check_floats(name, gradient.as_ref(), own.shape())?;
            let sums = Accumulator::layout(gradient.as_ref())?.with_rank(own.shape().len());
            call.gradients.push((input, gradient.as_ref().element()));
            call.operands.push(Operand {
                name,
                access: Access::Written,
                ..operand(input, sums, &call.shape)
            });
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
        let mut checked = call.checked(attention)?;
        let context = &context.with_kernel(Kernel::Fused);
        let forward = call.needs_exact_output(context).then(|| with_exact_output(&mut checked));
        let forward = forward.transpose()?;
        let plan = Plan::of_checked(context, attention, &checked, Reuse::Never)?;
        // With an f32 output, the matrix kernel is as exact as its own backward pass needs.
        let tiling = match context.tiling {
            _ if plan.is_on_matrices() => Tiling::Matrix,
            Tiling::Matrix => Tiling::Gpu,
            tiling => tiling,
        };
        let exact = forward.map(|(forward, _)| {
            Plan::of_checked(&context.with_tiling(tiling), attention, &forward, Reuse::Never)
        });
        let exact = exact.transpose()?;
        let accumulators = call.gradients.iter().map(|(input, gradient)| {
            Ok((input, Accumulator::new(context, input.gradient_name(), gradient.as_ref())?))
        });
        let accumulators = accumulators.collect::<Result<_>>()?;
        let planned = Self { plan, exact, accumulators, scratch_bytes: AtomicU64::new(0) };
        // The terms' sums and products choose their own scratch memory, so only commands tell its size.
        let unbound = |tensor: &T| View::scratch(Scratch::UNBOUND, *tensor.as_ref());
        let read: Vec<_> = call.read().map(|(_, tensor)| unbound(tensor)).collect();
        drop(planned.record(checked, read.iter().collect(), &call.gradients.map(unbound))?);
        Ok(planned)
    }

    pub(crate) fn commands(&self, call: &BackwardCall<'_, View>) -> Result<Commands> {
        let checked = call.checked(self.plan.attention())?;
        self.plan.check(&checked)?;
        let read: Vec<_> = call.read().collect();
        let written = call.gradients.iter().map(|(input, view)| (input.gradient_name(), view));
        check_buffers(&read, &written.collect::<Vec<_>>())?;
        self.record(checked, read.into_iter().map(|(_, view)| view).collect(), call.gradients)
    }

    /// At the latest lengths.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        self.scratch_bytes.load(Relaxed) + self.schedule_bytes()
    }

    pub(super) fn schedule_bytes(&self) -> u64 {
        self.exact.iter().chain([&self.plan]).map(Plan::schedule_bytes).sum()
    }

    fn record(
        &self,
        mut checked: Checked,
        read: Vec<&View>,
        gradients: &Gradients<View>,
    ) -> Result<Commands> {
        let runtime = &self.plan.runtime;
        let (mut commands, mut sums) = (Commands::new(runtime), Vec::new());
        let again = self.exact.as_ref().map(|exact| {
            let (forward, output) = with_exact_output(&mut checked)?;
            runtime.check_buffer_size(OUTPUT, output.layout().buffer_size())?;
            Ok((exact, forward, output))
        });
        let (again, mut read) = (again.transpose()?, read);
        if let Some((exact, forward, output)) = &again {
            // The output follows the inputs.
            let operands = forward.call.operands.len();
            read[operands - 1] = output;
            commands.append(exact.record(forward, &read[..operands])?);
        }
        for (input, gradient) in gradients.iter() {
            sums.push(self.accumulators[&input].sums((input.gradient_name(), gradient))?);
        }
        let views = [&read[..], &Vec::from_iter(&sums)].concat();
        let scheduled = self.plan.scheduled(&checked, &views)?;
        let (mut finished, mut summed) = (Vec::new(), Vec::new());
        for (input, gradient) in gradients.iter() {
            let (accumulator, name) = (&self.accumulators[&input], input.gradient_name());
            let is_replaceable = is_replaceable(runtime, input, &read, gradients);
            match is_replaceable.then(|| scheduled.finished_rows(runtime, input)).flatten() {
                Some(rows) => {
                    if rows < gradient.layout().dims()[..3].iter().product() {
                        accumulator.clear(&mut commands, (name, gradient))?;
                    }
                    finished.push((input, gradient.clone()));
                }
                None => {
                    let bytes = Accumulator::layout(gradient.layout())?.buffer_size();
                    runtime.check_buffer_size(name, bytes)?;
                    accumulator.start(&mut commands, (name, gradient), gradients.adds_to(input))?;
                    summed.push((accumulator, (name, gradient)));
                }
            }
        }
        commands.append(self.plan.record_on(&scheduled, &checked, &views, &finished)?);
        for (accumulator, gradient) in summed {
            accumulator.finish(&mut commands, gradient)?;
        }
        self.scratch_bytes.store(commands.scratch_bytes(), Relaxed);
        Ok(commands)
    }
}

/// Whether a kernel that binds the tensors that are `read` could write a gradient over what it holds.
fn is_replaceable(
    runtime: &Runtime,
    input: Input,
    read: &[&View],
    gradients: &Gradients<View>,
) -> bool {
    let Some(gradient) = gradients.get(input) else { return false };
    let (layout, others) = (gradient.layout(), gradients.iter().filter(|&(own, _)| own != input));
    let mut others = others.map(|(_, other)| other).chain(read.iter().copied());
    // Regions were cut to fit its f32 sums, which are in order.
    let is_in_order = layout.span() <= Layout::new(layout.element(), layout.dims()).span();
    matches!(input, Input::Q | Input::K | Input::V)
        && !gradients.adds_to(input)
        && Storage::quads(layout).in_quads
        && (is_in_order || runtime.check_binding("", layout).is_ok())
        && !others.any(|other| gradient.clashes_with(other))
}

/// Has a backward call read its output in f32, from scratch memory. Returns the forward call that
/// writes it there, and its view.
fn with_exact_output(backward: &mut Checked) -> Result<(Checked, View)> {
    let Checked { call, layouts } = backward;
    let layout = Layout::new(Element::F32, call.shape.output());
    for output in call.operands.iter_mut().filter(|operand| operand.name == OUTPUT) {
        output.layout = layout;
    }
    let mut forward =
        Checked::of_rows(Direction::Forward, call.shape, layouts.clone(), call.rows.clone());
    forward.call.add_output(OUTPUT, &layout)?;
    // A term's gradient sums the errors of many rows, while its true value may cancel to nothing.
    forward.call.needs_whole_weights =
        call.gradients.iter().any(|(of, _)| !Input::HEADS.contains(of));
    Ok((forward, View::scratch(Scratch("exact output"), layout)))
}
