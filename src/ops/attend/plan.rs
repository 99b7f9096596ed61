//! Plans: a description with its compiled shaders and its latest schedule.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::scheduled::Scheduled;
use crate::call::{Call, Direction, OUTPUT, WEIGHTS};
use crate::error::{Error, Result};
use crate::kernels::{Form, Kernel, Tiling, Workload, check_staged, choose};
use crate::ops::Context;
use crate::ops::cache::Lease;
use crate::runtime::{Commands, Runtime, View, check_buffers, lock};
use crate::schedule::Visibility;
use crate::spec::{Attention, Inputs, Layouts, Outputs, Shape};
use crate::tensor::{Element, Layout};
use crate::terms::{Terms, operand};

#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) runtime: Runtime,
    attention: Attention,
    planned: Call,
    forms: Vec<Form>,
    latest: Mutex<Arc<Scheduled>>,
}

/// What a plan may be recorded for, beside the call that it was made for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    Never,
    /// Where the keys have lengths, for any number of queries from a prompt to a single token.
    OnCaches,
}

/// A call that has been checked, with the layouts that its terms are made from.
pub(super) struct Checked {
    pub(super) call: Call,
    pub(super) layouts: Layouts,
}

impl Checked {
    pub(super) fn new<T: AsRef<Layout>>(
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
    ) -> Result<Self> {
        Self::of(Direction::Forward, attention, inputs, outputs)
    }

    pub(super) fn of<T: AsRef<Layout>>(
        direction: Direction,
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
    ) -> Result<Self> {
        let shape = attention.shape(inputs)?;
        let mut checked = Self::of_rows(
            direction,
            shape,
            inputs.map(|_, tensor| *tensor.as_ref()),
            0..shape.queries,
        );
        outputs
            .named()
            .try_for_each(|(name, output)| checked.call.add_output(name, output.as_ref()))?;
        Ok(checked)
    }

    /// For inputs that have been checked, with no output yet.
    pub(super) fn of_rows(
        direction: Direction,
        shape: Shape,
        layouts: Layouts,
        rows: Range<usize>,
    ) -> Self {
        let operands =
            layouts.iter().map(|(input, layout)| operand(input, *layout, &shape)).collect();
        Self {
            call: Call { direction, shape, batch: layouts.batch.clone(), rows, operands },
            layouts,
        }
    }
}

impl Plan {
    pub(crate) fn new<T: AsRef<Layout>>(
        context: &Context,
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
        reuse: Reuse,
    ) -> Result<Self> {
        Self::of_checked(context, attention, &Checked::new(attention, inputs, outputs)?, reuse)
    }

    pub(super) fn of_checked(
        context: &Context,
        attention: &Attention,
        checked: &Checked,
        reuse: Reuse,
    ) -> Result<Self> {
        let (call, runtime) = (&checked.call, &context.runtime);
        let is_staged = match (context.kernel, call.operand(WEIGHTS)) {
            (Kernel::Fused, Some(_)) => {
                let expected = "the staged kernel, since the fused one stores no weights";
                return Err(Error::presence(WEIGHTS, expected, "the fused kernel"));
            }
            (kernel, weights) => kernel == Kernel::Staged || weights.is_some(),
        };
        if is_staged {
            check_staged(call)?;
        }
        // Sizes that no buffer can have would be scheduled for ever.
        for operand in call.operands.iter().rev() {
            runtime.check_buffer_size(operand.name, operand.layout.buffer_size())?;
        }
        let visibility = visibility_of(attention, call)?;
        let has_cache = call.batch.filled().is_cache() || call.shape.is_packed;
        // Tensor cores round the weights to f16, which an f32 output would show.
        let is_half =
            |name| call.layout(name).is_none_or(|layout| layout.element() == Element::F16);
        let is_half = ["q", "k", "v", "q_global", "k_global", "v_global"].into_iter().all(is_half)
            && (is_half(OUTPUT) || context.tiling == Tiling::Matrix)
            && !is_staged;
        let terms = Terms::new(attention, &checked.layouts);
        call.storage().check_on(runtime)?;
        terms.prepare(runtime, call)?;
        let workload = Workload {
            shape: Shape {
                queries: call.batch.most_rows().unwrap_or(call.rows.len()),
                ..call.shape
            },
            is_staged,
            has_cache,
            expects_prompts: has_cache && reuse == Reuse::OnCaches,
            has_global_rows: attention.pattern.has_global_part(),
            is_half,
            has_hooks: !(terms.is_empty() && call.storage().is_plain()),
            has_watched_loops: terms.has_watched_loops(runtime),
        };
        let forms = if call.is_backward() {
            vec![Form::backward(&context.hardware()?, attention, call, &terms)?]
        } else {
            let hardware = context.hardware_for(is_half)?;
            let methods = choose(&hardware, &workload)?.into_iter();
            let forms =
                methods.map(|method| Form::compile(&hardware, method, attention, call, &terms));
            forms.collect::<Result<_>>()?
        };
        let latest =
            Mutex::new(Scheduled::new(runtime, attention, &forms, call, visibility, terms)?);
        Ok(Self {
            runtime: runtime.clone(),
            attention: attention.clone(),
            planned: call.clone(),
            forms,
            latest,
        })
    }

    pub(crate) fn commands(
        &self,
        inputs: &Inputs<View>,
        outputs: &Outputs<View>,
    ) -> Result<Commands> {
        let checked = Checked::new(&self.attention, inputs, outputs)?;
        self.check(&checked)?;
        let read: Vec<_> = inputs.iter().map(|(input, view)| (input.name(), view)).collect();
        let written: Vec<_> = outputs.named().collect();
        check_buffers(&read, &written)?;
        let views: Vec<_> = read.iter().chain(&written).map(|&(_, view)| view).collect();
        let (lease, commands) = (Lease::of(inputs)?, self.record(&checked, &views)?);
        let Some(lease) = lease else { return Ok(commands) };
        let by_row = outputs.by_row();
        lease.guard(&self.runtime, commands, &Vec::from_iter(by_row.named()))
    }

    /// Checks that a call can be recorded on this plan.
    pub(super) fn check(&self, Checked { call, layouts }: &Checked) -> Result<()> {
        self.attention.needed_seed(layouts.dropout_seed)?;
        call.check_against(&self.planned)
    }

    pub(super) fn attention(&self) -> &Attention {
        &self.attention
    }

    /// `views` has a checked view for each of the call's operands.
    pub(super) fn record(
        &self,
        Checked { call, layouts }: &Checked,
        views: &[&View],
    ) -> Result<Commands> {
        let Self { runtime, attention, forms, .. } = self;
        let mut latest = lock(&self.latest).clone();
        if latest.call != call.without_offsets() {
            if self.kernel() == Kernel::Staged {
                check_staged(call)?;
            }
            let visibility = visibility_of(attention, call)?;
            latest = Scheduled::new(
                runtime,
                attention,
                forms,
                call,
                visibility,
                Terms::new(attention, layouts),
            )?;
            *lock(&self.latest) = latest.clone();
        }
        latest.record(runtime, forms, call, layouts, views)
    }

    pub(crate) fn kernel(&self) -> Kernel {
        if self.forms.iter().any(|form| form.geometry.is_staged()) {
            Kernel::Staged
        } else {
            Kernel::Fused
        }
    }

    /// The families of the kernels that run at the latest lengths.
    pub(crate) fn families(&self) -> Vec<&'static str> {
        let latest = lock(&self.latest);
        let running = self.forms.iter().enumerate().filter(|&(form, _)| latest.uses(form));
        let mut families: Vec<_> = running.map(|(_, form)| form.family).collect();
        families.dedup();
        families
    }

    /// That of the first kernel that runs at the latest lengths.
    pub(crate) fn configuration(&self) -> Option<&'static str> {
        let latest = lock(&self.latest);
        let (_, form) = self.forms.iter().enumerate().find(|&(form, _)| latest.uses(form))?;
        form.configuration
    }

    /// At the latest lengths.
    pub(crate) fn scratch_bytes(&self) -> u64 {
        lock(&self.latest).scratch_bytes()
    }

    pub(super) fn schedule_bytes(&self) -> u64 {
        lock(&self.latest).schedule_bytes()
    }
}

impl Outputs<View> {
    /// With a last axis of 1 for `lse`, so that every tensor has its rows on the third.
    pub(in crate::ops) fn by_row(&self) -> Self {
        Self {
            lse: self.lse().map(|lse| lse.with_layout(lse.layout().as_column())),
            ..self.clone()
        }
    }
}

/// Refuses a call whose schedule would take too long to make.
fn visibility_of(attention: &Attention, call: &Call) -> Result<Visibility> {
    let visibility = Visibility::new(attention, call.shape, &call.batch)?;
    visibility.check_scheduled_draws(call.rows.clone())?;
    Ok(visibility)
}
