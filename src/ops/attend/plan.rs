//! Plans: a description with its compiled shaders and its latest schedule.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::scheduled::Scheduled;
use crate::call::{Access, Call, Direction, OUTPUT, WEIGHTS};
use crate::error::{Error, Result};
use crate::kernels::{Form, Kernel, Tiling, Workload, check_staged, choose};
use crate::ops::Context;
use crate::ops::cache::Lease;
use crate::runtime::{Commands, Runtime, Storage, View, check_buffers, lock};
use crate::schedule::Visibility;
use crate::spec::{Attention, GRAD_OUTPUT, Input, Inputs, Layouts, Outputs, Shape};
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
        let (batch, gradients) = (layouts.batch.clone(), Vec::new());
        let call =
            Call { direction, shape, batch, rows, operands, gradients, needs_whole_weights: false };
        Self { call, layouts }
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
        let most_rows = call.batch.most_rows();
        // The next batch of sequences may have one of any length, and few are short enough to decode.
        let (shape, has_cache) = match call.batch.filled().key_starts() {
            Some(_) => (Shape { batch: 1, ..call.shape }, most_rows == Some(1)),
            None => (
                Shape { queries: most_rows.unwrap_or(call.rows.len()), ..call.shape },
                call.batch.filled().is_cache() || call.shape.is_packed,
            ),
        };
        let is_half = !is_staged && may_round_to_f16(call, context.tiling);
        let terms = Terms::new(attention, &checked.layouts);
        call.storage().check_on(runtime)?;
        terms.prepare(runtime, call)?;
        let workload = Workload {
            shape,
            is_staged,
            has_cache,
            expects_prompts: has_cache && reuse == Reuse::OnCaches,
            has_global_rows: attention.pattern.has_global_part(),
            lists: call.lists(attention),
            is_only_selected: attention.pattern.is_only_selected(),
            is_half,
            has_hooks: !(terms.is_empty() && call.storage().is_plain()),
            has_watched_loops: terms.has_watched_loops(runtime),
        };
        let hardware = context.hardware_for(is_half)?;
        let forms = if call.is_backward() {
            vec![Form::backward(&hardware, attention, call, &terms, &workload)?]
        } else {
            let methods = choose(&hardware, &workload)?.into_iter();
            let forms =
                methods.map(|method| Form::compile(&hardware, method, attention, call, &terms));
            forms.collect::<Result<_>>()?
        };
        let indirect = indirect_results(call, &[]);
        let latest = Scheduled::new(runtime, attention, &forms, call, indirect, visibility, terms)?;
        Ok(Self {
            runtime: runtime.clone(),
            attention: attention.clone(),
            planned: call.clone(),
            forms,
            latest: Mutex::new(latest),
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
    pub(super) fn record(&self, checked: &Checked, views: &[&View]) -> Result<Commands> {
        self.record_on(&*self.scheduled(checked, views)?, checked, views, &[])
    }

    /// The latest schedule, if it suits the call, or else a new one.
    pub(super) fn scheduled(
        &self,
        Checked { call, layouts }: &Checked,
        views: &[&View],
    ) -> Result<Arc<Scheduled>> {
        let Self { runtime, attention, forms, .. } = self;
        let (latest, indirect) = (lock(&self.latest).clone(), indirect_results(call, views));
        if latest.indirect == indirect && latest.call == call.without_offsets() {
            return Ok(latest);
        }
        if self.kernel() == Kernel::Staged {
            check_staged(call)?;
        }
        let (visibility, terms) = (visibility_of(attention, call)?, Terms::new(attention, layouts));
        let latest = Scheduled::new(runtime, attention, forms, call, indirect, visibility, terms)?;
        *lock(&self.latest) = latest.clone();
        Ok(latest)
    }

    pub(super) fn record_on(
        &self,
        scheduled: &Scheduled,
        Checked { call, layouts }: &Checked,
        views: &[&View],
        finished: &[(Input, View)],
    ) -> Result<Commands> {
        scheduled.record(&self.runtime, &self.forms, call, layouts, views, finished)
    }

    pub(crate) fn kernel(&self) -> Kernel {
        if self.forms.iter().any(|form| form.geometry.is_staged()) {
            Kernel::Staged
        } else {
            Kernel::Fused
        }
    }

    pub(super) fn is_on_matrices(&self) -> bool {
        self.forms.iter().any(Form::is_on_matrices)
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

/// Tensor cores take f16, and round weights and their gradients to it, which results in f32 would show.
fn may_round_to_f16(call: &Call, tiling: Tiling) -> bool {
    let results_hide_it = if call.is_backward() {
        let mut of_heads = call.gradients.iter().filter(|(input, _)| Input::HEADS.contains(input));
        of_heads.all(|&(_, element)| element == Element::F16)
    } else {
        call.are_f16(&[OUTPUT])
    };
    call.are_f16(&Input::HEADS.map(Input::name))
        && call.are_f16(&[GRAD_OUTPUT])
        && (results_hide_it || tiling == Tiling::Matrix)
}

/// The results that a fused kernel cannot write itself. While planning there are no `views`.
fn indirect_results(call: &Call, views: &[&View]) -> Vec<&'static str> {
    let is_of_kernel =
        |name| name == OUTPUT || Input::HEADS.map(Input::gradient_name).contains(&name);
    let results = call.operands.iter().enumerate();
    let results =
        results.filter(|(_, own)| own.access == Access::Written && is_of_kernel(own.name));
    let indirect = results.filter(|&(index, own)| {
        let shares =
            |view: &&View| views.iter().filter(|other| view.clashes_with(other)).count() > 1;
        !Storage::quads(&own.layout).in_quads || views.get(index).is_some_and(shares)
    });
    indirect.map(|(_, own)| own.name).collect()
}

/// Refuses a call whose schedule would take too long to make.
fn visibility_of(attention: &Attention, call: &Call) -> Result<Visibility> {
    let visibility = Visibility::new(attention, call.shape, &call.batch)?;
    visibility.check_scheduled_draws(call.rows.clone())?;
    Ok(visibility)
}
