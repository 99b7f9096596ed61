//! Checked work that has not been put in an encoder yet.

use std::time::Duration;

use super::{Engine, ForeignDispatch, Handles, wgpu};
use crate::error::{Error, Result};
use crate::runtime::{Commands, Runtime, Slicer};

/// The dispatches of one or more operations on given tensors, checked and ready.
///
/// [`encode`](Self::encode) it whole, as often as needed, or take it in [`slices`](Self::slices).
#[derive(Clone, Debug)]
#[must_use = "nothing runs until the recording is encoded or submitted"]
pub struct Recording {
    runtime: Runtime,
    commands: Commands,
}

impl Recording {
    pub(super) fn new(runtime: &Runtime, commands: Commands) -> Self {
        Self { runtime: runtime.clone(), commands }
    }

    /// This recording, and then another of the same device.
    pub fn then(self, next: Recording) -> Self {
        Self { commands: self.commands.then(next.commands), ..self }
    }

    /// Adds all the work to the application's encoder, as one labelled compute pass. It does not
    /// submit, wait or compile, and on an error it has recorded nothing.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        Handles::of(&self.runtime).encode(encoder, &self.runtime.pass(&self.commands)?, None)
    }

    /// The work in pieces of the engine's [slice budget](Engine::with_slice_budget), to be submitted
    /// one by one. The slices have scratch memory of their own, so other calls can run between them.
    pub fn slices(&self) -> Result<Slices> {
        Ok(Slices {
            runtime: self.runtime.clone(),
            slicer: Slicer::new(&self.runtime, self.commands.clone())?,
        })
    }
}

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
    runtime: Runtime,
    slicer: Slicer,
}

impl Slices {
    /// Adds the next slice to an encoder. Submit the slices in order.
    pub fn encode_next(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let Self { runtime, slicer } = self;
        slicer.next(runtime, runtime.untimed_budget(), &Commands::new(runtime), |pass| {
            Handles::of(runtime).encode(encoder, &pass, None)
        })
    }

    /// Whether every slice has been encoded.
    pub fn is_done(&self) -> bool {
        self.slicer.is_done()
    }

    /// The share of the work that has been encoded, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.slicer.progress()
    }
}

impl Engine {
    /// A dispatch of the application's own, to [join](Recording::then) to other recordings. A whole
    /// model is then one compute pass, which can be sliced and timed.
    ///
    /// `groups` are bound from index 0, with no dynamic offsets. A slice takes the dispatch whole,
    /// and counts it as about `multiply_adds`. wgpu checks the pipeline against the groups when the
    /// encoder is finished, as it does for any dispatch.
    pub fn dispatch(
        &self,
        pipeline: &wgpu::ComputePipeline,
        groups: &[&wgpu::BindGroup],
        workgroups: [u32; 3],
        multiply_adds: u64,
    ) -> Result<Recording> {
        let runtime = &self.context.runtime;
        let most = runtime.limits().workgroups;
        if workgroups.iter().any(|&count| count as usize > most) {
            let expected = format!("at most the device's {most} on each axis");
            return Err(Error::limit("workgroups", expected, format!("{workgroups:?}")));
        }
        let groups = groups.iter().copied().cloned().collect();
        let dispatch = ForeignDispatch { pipeline: pipeline.clone(), groups, workgroups };
        Ok(Recording::new(
            runtime,
            Commands::foreign(runtime, dispatch.into_opaque(), multiply_adds),
        ))
    }

    /// Submits a recording in slices of this engine's budget, and waits until the device has run
    /// them. Natively it waits on the calling thread.
    pub async fn submit(&self, recording: &Recording) -> Result<()> {
        self.context.runtime.submit(&recording.commands).await
    }

    /// As [`submit`](Self::submit), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn submit_blocking(&self, recording: &Recording) -> Result<()> {
        pollster::block_on(self.submit(recording))
    }

    /// Runs a recording as [`submit`](Self::submit) does, and returns how long it took.
    ///
    /// On a device with the feature `TIMESTAMP_QUERY` that is the device's own time, summed over
    /// the slices. Without it, or if any slice's timestamps were lost, it is the wall clock's, with
    /// encoding and waiting. Drivers may compile during a first run, so time a later one.
    pub async fn time(&self, recording: &Recording) -> Result<Duration> {
        self.context.runtime.time(&recording.commands).await
    }
}
