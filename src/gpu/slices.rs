//! Puts a recording into encoders, whole or a slice at a time.

use std::num::NonZeroU64;
use std::ops::Range;

use super::measure::Timestamps;
use super::recording::{Bound, Dispatch, Step};
use super::scratch::{ScratchBuffers, ScratchKind};
use super::{Engine, Recording, wgpu};
use crate::Result;

/// A [`Recording`] that is being submitted in slices, so that no submission runs into a GPU's
/// watchdog or holds up a frame. Its outputs are complete after the last slice.
///
/// ```no_run
/// # fn frame(recording: wgpu_attention::Recording, engine: wgpu_attention::Engine) -> wgpu_attention::Result<()> {
/// let mut slices = recording.slices()?;
/// while !slices.is_done() {
///     let mut encoder = engine.device().create_command_encoder(&Default::default());
///     slices.encode_next(&mut encoder)?;
///     engine.queue().submit([encoder.finish()]);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Slices {
    recording: Recording,
    scratch: ScratchBuffers,
    cursor: Cursor,
}

/// How far a recording has been encoded.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    step: usize,
    workgroup: usize,
    work: u64,
}

impl Slices {
    pub(super) fn new(recording: Recording) -> Result<Self> {
        let mut scratch = ScratchBuffers::default();
        scratch.grow(&recording.engine, recording.scratch)?;
        Ok(Self { recording, scratch, cursor: Cursor::default() })
    }

    /// Adds the next slice to an encoder. Submit the slices in order.
    pub fn encode_next(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let budget = self.recording.engine.slice_budget;
        self.cursor = encode(&self.recording, self.cursor, budget, &self.scratch, encoder)?;
        Ok(())
    }

    /// Whether every slice has been encoded.
    pub fn is_done(&self) -> bool {
        self.cursor.step == self.recording.steps.len()
    }

    /// The share of the work that has been encoded, from 0 to 1.
    pub fn progress(&self) -> f64 {
        if self.is_done() {
            1.0
        } else {
            self.cursor.work as f64 / self.recording.work().max(1) as f64
        }
    }
}

impl Engine {
    /// Submits a recording in slices of this engine's budget, and waits until the device has run
    /// them. Natively it waits on the calling thread.
    pub async fn submit(&self, recording: &Recording) -> Result<()> {
        self.submit_counting_ticks(recording).await.map(drop)
    }

    /// The ticks are 0 unless the recording has timestamps.
    pub(super) async fn submit_counting_ticks(&self, recording: &Recording) -> Result<u64> {
        let timestamps = recording.timestamps.as_ref();
        let report = |share| self.progress.iter().for_each(|report| report(share));
        if recording.work() <= self.slice_budget {
            let ticks = self.submit_slice(timestamps, |encoder| recording.encode(encoder)).await?;
            report(1.0);
            return Ok(ticks);
        }
        let mut slices =
            self.watch(|| Recording { engine: self.clone(), ..recording.clone() }.slices()).await?;
        let mut ticks = 0;
        while !slices.is_done() {
            ticks += self.submit_slice(timestamps, |encoder| slices.encode_next(encoder)).await?;
            report(slices.progress());
        }
        Ok(ticks)
    }
}

enum Command<'a, Bindings> {
    Clear(ScratchKind, &'a Range<u64>),
    Dispatch(&'a Dispatch, Range<usize>, Bindings),
}

/// Encodes about `budget` multiply-adds from `cursor` on, and returns where it stopped.
pub(super) fn encode(
    recording: &Recording,
    mut cursor: Cursor,
    budget: u64,
    scratch: &ScratchBuffers,
    encoder: &mut wgpu::CommandEncoder,
) -> Result<Cursor> {
    let engine = &recording.engine;
    let mut uniforms = Uniforms::new(engine);
    let commands = take(recording, &mut cursor, budget, &mut uniforms);
    if commands.is_empty() {
        return Ok(cursor);
    }
    // Whatever can fail comes before the first command.
    let uniforms =
        engine.filled_buffer("parameters", &uniforms.bytes, wgpu::BufferUsages::UNIFORM)?;
    let bind = |command| match command {
        Command::Clear(kind, bytes) => Command::Clear(kind, bytes),
        Command::Dispatch(dispatch, workgroups, ranges) => Command::Dispatch(
            dispatch,
            workgroups,
            bind_group(engine, dispatch, &uniforms, ranges, scratch),
        ),
    };
    let commands: Vec<_> = engine.guard(|| Ok(commands.into_iter().map(bind).collect()))?;

    let is_dispatch = |command: &Command<'_, _>| matches!(command, Command::Dispatch(..));
    for run in commands.chunk_by(|a, b| is_dispatch(a) && is_dispatch(b)) {
        if let Command::Clear(kind, bytes) = run[0] {
            encoder.clear_buffer(scratch.get(kind), bytes.start, Some(bytes.end - bytes.start));
            continue;
        }
        let timestamp_writes = recording.timestamps.as_ref().map(Timestamps::end);
        let descriptor = wgpu::ComputePassDescriptor { label: Some("attention"), timestamp_writes };
        let mut pass = encoder.begin_compute_pass(&descriptor);
        for command in run {
            if let Command::Dispatch(dispatch, workgroups, bindings) = command {
                pass.set_pipeline(&dispatch.pipeline.compiled);
                pass.set_bind_group(0, bindings, &[]);
                pass.dispatch_workgroups(workgroups.len() as u32, 1, 1);
            }
        }
    }
    Ok(cursor)
}

/// The commands that fit the budget, and at least one workgroup. Grids are cut to the device's limit.
fn take<'a>(
    recording: &'a Recording,
    cursor: &mut Cursor,
    budget: u64,
    uniforms: &mut Uniforms,
) -> Vec<Command<'a, [Range<u64>; 2]>> {
    let grid_limit = recording.engine.device_limits().max_compute_workgroups_per_dimension.max(1);
    let (mut commands, mut spent) = (Vec::new(), 0_u64);
    while let Some(step) = recording.steps.get(cursor.step) {
        let dispatch = match step {
            Step::Dispatch(dispatch) => dispatch,
            Step::Clear(kind, bytes) => {
                commands.push(Command::Clear(*kind, bytes));
                cursor.step += 1;
                continue;
            }
        };
        let affordable = budget.saturating_sub(spent) / dispatch.grid.work.max(1);
        let count = affordable.max(u64::from(spent == 0)).min(grid_limit.into()) as usize;
        let workgroups = cursor.workgroup..dispatch.grid.workgroups.min(cursor.workgroup + count);
        if workgroups.is_empty() {
            break;
        }
        spent =
            spent.saturating_add(dispatch.grid.work.max(1).saturating_mul(workgroups.len() as u64));
        cursor.workgroup = workgroups.end % dispatch.grid.workgroups;
        cursor.step += usize::from(cursor.workgroup == 0);
        let ranges = uniforms.add(dispatch, workgroups.start);
        commands.push(Command::Dispatch(dispatch, workgroups, ranges));
    }
    cursor.work = cursor.work.saturating_add(spent);
    commands
}

/// The uniforms of every dispatch. Each encoding has its own, so that calls cannot disturb each other.
struct Uniforms {
    bytes: Vec<u8>,
    alignment: usize,
}

impl Uniforms {
    fn new(engine: &Engine) -> Self {
        let alignment = engine.device_limits().min_uniform_buffer_offset_alignment.max(16) as usize;
        Self { bytes: Vec::new(), alignment }
    }

    /// Adds `dispatch` and `params` of `shaders/common/tensors.wgsl`, and returns where they lie.
    fn add(&mut self, dispatch: &Dispatch, first_workgroup: usize) -> [Range<u64>; 2] {
        // WGSL has no empty arrays.
        let views = if dispatch.views.is_empty() { &[[0; 8]] } else { dispatch.views.as_slice() };
        let header = [first_workgroup as u32, 0, 0, 0];
        let blocks: [&[&[u8]]; 2] =
            [&[bytemuck::bytes_of(&header), bytemuck::cast_slice(views)], &[&dispatch.params]];
        blocks.map(|parts| {
            let start = self.bytes.len();
            parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
            let end = self.bytes.len().next_multiple_of(16);
            self.bytes.resize(end.next_multiple_of(self.alignment), 0);
            start as u64..end as u64
        })
    }
}

fn bind_group(
    engine: &Engine,
    dispatch: &Dispatch,
    uniforms: &wgpu::Buffer,
    uniform_ranges: [Range<u64>; 2],
    scratch: &ScratchBuffers,
) -> wgpu::BindGroup {
    let storage = dispatch.buffers.iter().map(|bound| match bound {
        Bound::Buffer(buffer, bytes) => (buffer, bytes.clone()),
        Bound::Scratch(kind, bytes) => (scratch.get(*kind), bytes.clone()),
    });
    let buffers = uniform_ranges.into_iter().map(|bytes| (uniforms, bytes)).chain(storage);
    let entries: Vec<_> = (0..)
        .zip(buffers)
        .map(|(binding, (buffer, bytes))| {
            let (offset, size) = (bytes.start, NonZeroU64::new(bytes.end - bytes.start));
            let resource =
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
            wgpu::BindGroupEntry { binding, resource }
        })
        .collect();
    engine.device().create_bind_group(&wgpu::BindGroupDescriptor {
        label: Some(dispatch.pipeline.shader.template),
        layout: &dispatch.pipeline.bindings,
        entries: &entries,
    })
}
