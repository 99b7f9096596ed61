//! Plans: a description with its compiled shaders and its latest schedule.

use std::sync::{Arc, Mutex};

use super::band_steps::BandSteps;
use super::call::{Call, WEIGHTS};
use super::engine::lock;
use super::kernels::Kernels;
use super::tensor::check_buffers;
use super::{Engine, Kernel, Recording, Tensor, Tensors, wgpu};
use crate::plan::{self, Axis, Band, LOOP_BUDGET, Problem, Scratch, Visibility};
use crate::position::{Scheme, T5Buckets};
use crate::shader::PLAIN_THREADS;
use crate::{Attention, Error, Input, Inputs, Layout, Outputs, Result};

/// A thread of the staged kernel passes twice over its share of a row.
const MOST_STAGED_KEYS: usize = LOOP_BUDGET / 2 * PLAIN_THREADS;

/// A call that has been checked, compiled and scheduled, to be recorded any number of times.
///
/// Each recording brings its own buffers, offsets, strides and lengths. What stays as planned is
/// which tensors there are, their element types and head sizes, and whether they can be read four
/// elements at a time (see [`Layout`]). Other lengths are scheduled anew, and never compile.
#[derive(Debug)]
pub struct Plan {
    engine: Engine,
    attention: Attention,
    planned: Call,
    kernels: Kernels,
    latest: Mutex<Arc<Schedule>>,
}

#[derive(Debug)]
struct Schedule {
    call: Call,
    problem: Problem,
    bands: Vec<(Band, wgpu::Buffer)>,
}

impl Engine {
    /// Checks a call, compiles what it may need and schedules it. `T` is [`Layout`] or [`Tensor`].
    ///
    /// Tile sizes suit the planned lengths, so plan with the largest that are usual. Shaders are
    /// shared between plans: another seed or other global tokens cost only their schedule.
    pub fn plan<T: AsRef<Layout>>(
        &self,
        attention: &Attention,
        inputs: &Inputs<T>,
        outputs: &Outputs<T>,
    ) -> Result<Plan> {
        Plan::new(self, attention, Call::new(attention, inputs, outputs)?)
    }
}

impl Plan {
    pub(super) fn new(engine: &Engine, attention: &Attention, planned: Call) -> Result<Self> {
        let is_staged = match (engine.kernel, planned.operand(WEIGHTS)) {
            (Kernel::Fused, Some(_)) => {
                let expected = "the staged kernel, since the fused one stores no weights";
                return Err(Error::presence(WEIGHTS, expected, "the fused kernel"));
            }
            (kernel, weights) => kernel == Kernel::Staged || weights.is_some(),
        };
        if is_staged {
            check_staged(&planned)?;
        }
        // Sizes that no buffer can have would be scheduled for ever.
        for operand in planned.operands.iter().rev() {
            engine.check_buffer_size(operand.name, operand.layout.buffer_size())?;
        }
        let kernels = Kernels::compile(engine, attention, &planned, is_staged)?;
        let latest = Mutex::new(Schedule::new(engine, attention, &kernels, &planned)?);
        Ok(Self { engine: engine.clone(), attention: attention.clone(), planned, kernels, latest })
    }

    /// Adds the call to the application's encoder. It does not submit, wait or compile, and on an
    /// error it has recorded nothing. Outputs may share a buffer with inputs, but no byte.
    pub fn encode(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        inputs: &Tensors,
        outputs: &Outputs<Tensor>,
    ) -> Result<()> {
        self.recording(inputs, outputs)?.encode(encoder)
    }

    /// The call as a recording, which can be joined to others or submitted in slices.
    pub fn recording(&self, inputs: &Tensors, outputs: &Outputs<Tensor>) -> Result<Recording> {
        let call = Call::new(&self.attention, inputs, outputs)?;
        call.check_against(&self.planned)?;
        let inputs: Vec<_> = inputs.iter().map(|(input, tensor)| (input.name(), tensor)).collect();
        let outputs: Vec<_> = outputs.named().collect();
        check_buffers(&inputs, &outputs)?;
        let tensors: Vec<_> = inputs.iter().chain(&outputs).map(|&(_, tensor)| tensor).collect();
        self.record(&call, &tensors)
    }

    /// `tensors` has a checked tensor for each of the call's operands.
    pub(super) fn record(&self, call: &Call, tensors: &[&Tensor]) -> Result<Recording> {
        let mut latest = lock(&self.latest).clone();
        if latest.call != call.without_offsets() {
            if self.kernel() == Kernel::Staged {
                check_staged(call)?;
            }
            latest = Schedule::new(&self.engine, &self.attention, &self.kernels, call)?;
            *lock(&self.latest) = latest.clone();
        }
        let mut recording = Recording::new(&self.engine);
        let (attention, kernels, problem) = (&self.attention, &self.kernels, &latest.problem);
        for (band, schedule) in &latest.bands {
            let recording = &mut recording;
            BandSteps { attention, kernels, problem, band, schedule, call, tensors, recording }
                .record()?;
        }
        Ok(recording)
    }

    /// The kernel that runs: never [`Kernel::Auto`].
    pub fn kernel(&self) -> Kernel {
        if self.kernels.sizes.shapes.is_staged() { Kernel::Staged } else { Kernel::Fused }
    }

    /// The device memory that the call needs beyond its inputs and outputs, at its latest lengths:
    /// scratch memory, which the engine holds, and the schedule, which the plan holds.
    pub fn scratch_bytes(&self) -> u64 {
        let Schedule { problem, bands, .. } = &*lock(&self.latest).clone();
        let needs = bands.iter().map(|(band, _)| band.scratch(problem));
        let scratch = needs.fold(Scratch::default(), Scratch::max).sizes();
        scratch.into_iter().chain(bands.iter().map(|(_, schedule)| schedule.size())).sum()
    }
}

fn check_staged(call: &Call) -> Result<()> {
    call.computed_shape().weights()?;
    if call.shape.keys > MOST_STAGED_KEYS {
        let expected = format!("at most {MOST_STAGED_KEYS} for the staged kernel");
        return Err(Error::limit("keys", expected, call.shape.keys));
    }
    Ok(())
}

impl Schedule {
    #[cfg_attr(
        target_family = "wasm",
        expect(clippy::arc_with_non_send_sync, reason = "it is Send and Sync natively")
    )]
    fn new(
        engine: &Engine,
        attention: &Attention,
        kernels: &Kernels,
        call: &Call,
    ) -> Result<Arc<Self>> {
        let buckets = match (&attention.position.0, call.layout(Input::T5Table.name())) {
            (&Scheme::T5 { two_way, max_distance }, Some(table)) => {
                Some(T5Buckets::new(two_way, table.shape()[0], max_distance)?)
            }
            _ => None,
        };
        let tensors = call.operands.iter().map(|operand| {
            // The staged kernel takes whole rows of the bias and the key mask.
            let is_whole = kernels.sizes.shapes.is_staged() && operand.axes[3] == Axis::Key;
            let [a, b, c, last] = operand.axes;
            (operand.layout, [a, b, c, if is_whole { Axis::Whole } else { last }])
        });
        let problem = Problem {
            visibility: Visibility::new(attention, call.shape, &call.filled)?,
            first_row: call.rows.start,
            rows: call.rows.len(),
            tensors: tensors.collect(),
            buckets,
            has_shaw_values: call.has(Input::ShawValues),
            kernels: kernels.sizes.shapes,
            limits: engine.limits(),
        };
        let mut bands = Vec::new();
        plan::schedule(&problem, |band, words| {
            bands.push((
                band,
                engine.filled_buffer("schedule", words, wgpu::BufferUsages::STORAGE)?,
            ));
            Ok(())
        })?;
        Ok(Arc::new(Self { call: call.without_offsets(), problem, bands }))
    }
}
