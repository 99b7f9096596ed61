//! The plans that an engine finds by their description, for callers that hold none and for layers
//! that are alike.

#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, Weak};

use super::plan::Checked;
use super::{BackwardPlan, Plan, Reuse, Saved};
use crate::call::{Call, STATISTICS};
use crate::error::Result;
use crate::kernels::{Kernel, Pin, Tiling};
use crate::ops::Context;
use crate::runtime::{Commands, View, lock};
use crate::spec::{Attention, Batch, Gradients, Inputs, OutputGradients, Outputs};
use crate::tensor::{Element, Layout};

/// Of each pass. A model has few kinds of call, but each may come at many lengths.
const MOST_PLANS: usize = 64;
/// Of their schedules, apart from that of the latest.
const MOST_BYTES: u64 = 64 << 20;

#[derive(Debug, Default)]
pub(crate) struct Recent {
    /// The latest comes last.
    forward: Mutex<Vec<(PlanKey, Arc<Plan>)>>,
    backward: Mutex<Vec<(PlanKey, Arc<BackwardPlan>)>>,
    /// These live as long as their layers.
    of_layers: Mutex<Vec<(PlanKey, Weak<Plan>)>>,
}

/// All that a plan's shaders are chosen by.
#[derive(Debug, PartialEq)]
struct PlanKey {
    call: Call,
    /// Whether the keys have lengths, and the most rows of a packed item.
    lengths: (bool, Option<usize>),
    gradients: Vec<Layout>,
    settings: (Kernel, Tiling, bool, Arc<[Pin]>),
    attention: Attention,
}

impl PlanKey {
    fn new(context: &Context, attention: &Attention, call: &Call) -> Self {
        let mut own = Call { batch: Batch::default(), ..call.clone() };
        own.operands.iter_mut().for_each(|operand| operand.layout = by_alignment(&operand.layout));
        let Context { kernel, tiling, allows_matrices, ref pins, .. } = *context;
        Self {
            call: own,
            lengths: (call.batch.filled().is_cache(), call.batch.most_rows()),
            gradients: Vec::new(),
            settings: (kernel, tiling, allows_matrices, pins.clone()),
            attention: attention.clone(),
        }
    }
}

/// Of an offset, shaders depend only on whether it starts a quad.
fn by_alignment(layout: &Layout) -> Layout {
    layout.with_offset(usize::from(!layout.offset().is_multiple_of(4)))
}

impl Recent {
    pub(crate) fn clear(&self) {
        lock(&self.forward).clear();
        lock(&self.backward).clear();
    }
}

impl Context {
    pub(crate) fn recent_plan(
        &self,
        attention: &Attention,
        inputs: &Inputs<View>,
        outputs: &Outputs<View>,
    ) -> Result<Arc<Plan>> {
        let checked = Checked::new(attention, inputs, outputs)?;
        let plan = || Plan::of_checked(self, attention, &checked, Reuse::Never);
        let key = PlanKey::new(self, attention, &checked.call);
        find_or_make(&self.recent.forward, key, plan, Plan::schedule_bytes)
    }

    /// A forward pass that saves, into statistics of its own if the caller has none.
    pub(crate) fn saving(
        &self,
        attention: &Attention,
        inputs: Inputs<View>,
        mut outputs: Outputs<View>,
    ) -> Result<(Commands, Saved)> {
        inputs.check_backward()?;
        if outputs.statistics.is_none() {
            let layout = Layout::new(Element::F32, attention.shape(&inputs)?.statistics());
            outputs = outputs.with_statistics(self.runtime.allocate(STATISTICS, layout)?);
        }
        self.recent_plan(attention, &inputs, &outputs)?.saving(inputs, outputs)
    }

    pub(crate) fn backward(
        &self,
        saved: &Saved,
        output_gradients: &OutputGradients<View>,
        gradients: &Gradients<View>,
    ) -> Result<Commands> {
        let (attention, call) = (&saved.attention, saved.call(output_gradients, gradients));
        let key = PlanKey {
            gradients: gradients.iter().map(|(_, own)| by_alignment(own.layout())).collect(),
            ..PlanKey::new(self, attention, &call.checked(attention)?.call)
        };
        let plan = || BackwardPlan::new(self, attention, &call);
        let plan = find_or_make(&self.recent.backward, key, plan, BackwardPlan::schedule_bytes)?;
        plan.after(saved, output_gradients, gradients)
    }

    /// Layers that are alike share a plan, so that each batch is scheduled once for all of them.
    pub(crate) fn layer_plan(
        &self,
        attention: &Attention,
        inputs: &Inputs<View>,
        outputs: &Outputs<View>,
    ) -> Result<Arc<Plan>> {
        let checked = Checked::new(attention, inputs, outputs)?;
        let key = PlanKey::new(self, attention, &checked.call);
        // A schedule remembers what a visibility function made of one layer's tensors.
        let is_shared = attention.custom.visible.is_none();
        let alike =
            |(known, plan): &(PlanKey, Weak<Plan>)| plan.upgrade().filter(|_| *known == key);
        if let Some(plan) =
            lock(&self.recent.of_layers).iter().filter(|_| is_shared).find_map(alike)
        {
            return Ok(plan);
        }
        let plan = Arc::new(Plan::of_checked(self, attention, &checked, Reuse::OnCaches)?);
        let mut plans = lock(&self.recent.of_layers);
        plans.retain(|(_, other)| other.strong_count() > 0);
        plans.push((key, Arc::downgrade(&plan)));
        Ok(plan)
    }
}

fn find_or_make<P>(
    plans: &Mutex<Vec<(PlanKey, Arc<P>)>>,
    key: PlanKey,
    make: impl FnOnce() -> Result<P>,
    bytes_of: fn(&P) -> u64,
) -> Result<Arc<P>> {
    let known = lock(plans).iter().rfind(|(known, _)| *known == key).map(|(_, plan)| plan.clone());
    // The lock is not held meanwhile, so that other threads can record what is already planned.
    let plan = known.map_or_else(|| make().map(Arc::new), Ok)?;
    let (mut plans, mut bytes) = (lock(plans), 0);
    plans.retain(|(_, other)| !Arc::ptr_eq(other, &plan));
    let fits = |(_, other): &&(PlanKey, Arc<P>)| {
        bytes += bytes_of(other);
        bytes <= MOST_BYTES
    };
    let surplus = plans.len() - plans.iter().rev().take(MOST_PLANS - 1).take_while(fits).count();
    plans.drain(..surplus);
    plans.push((key, plan.clone()));
    Ok(plan)
}
