//! Checked work that has not been put in an encoder yet.

use std::marker::PhantomData;
use std::time::Duration;

use super::{Engine, Runner};
use crate::error::Result;
use crate::runtime::{Commands, Runtime, Slicer};

/// The dispatches of one or more operations on given tensors, checked and ready.
///
/// [`encode`](Self::encode) it whole, as often as needed, or take it in [`slices`](Self::slices).
/// One that changes a cache is encoded once, after all earlier ones, and is taken back if it is dropped.
#[derive(Clone, Debug)]
#[must_use = "nothing runs until the recording is encoded or submitted"]
pub struct Recording<R> {
    runtime: Runtime,
    commands: Commands,
    runner: PhantomData<R>,
}

impl<R: Runner> Recording<R> {
    pub(crate) fn new(runtime: &Runtime, commands: Commands) -> Self {
        Self { runtime: runtime.clone(), commands, runner: PhantomData }
    }

    /// This recording, and then another of the same device.
    pub fn then(self, next: Recording<R>) -> Self {
        Self { commands: self.commands.then(next.commands), ..self }
    }

    /// Adds all the work to the application's encoder, as one labelled compute pass. It does not
    /// submit, wait or compile, and on an error it has recorded nothing.
    pub fn encode(&self, encoder: &mut R::Encoder) -> Result<()> {
        self.runtime.encode(&self.commands, encoder)
    }

    /// The work in pieces of the engine's [slice budget](Engine::with_slice_budget), to be submitted
    /// one by one. The slices have scratch memory of their own, so other calls can run between them.
    pub fn slices(&self) -> Result<Slices<R>> {
        let slicer = Slicer::new(&self.runtime, self.commands.clone())?;
        Ok(Slices(self.runtime.clone(), slicer, PhantomData))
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
pub struct Slices<R>(Runtime, Slicer, PhantomData<R>);

impl<R: Runner> Slices<R> {
    /// Adds the next slice to an encoder. Submit the slices in order.
    pub fn encode_next(&mut self, encoder: &mut R::Encoder) -> Result<()> {
        self.1.encode_next(&self.0, encoder)
    }

    /// Whether every slice has been encoded.
    pub fn is_done(&self) -> bool {
        self.1.is_done()
    }

    /// The share of the work that has been encoded, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.1.progress()
    }
}

impl<R: Runner> Engine<R> {
    /// Submits a recording in slices of this engine's budget, and waits until the device has run
    /// them. Natively it waits on the calling thread.
    pub async fn submit(&self, recording: &Recording<R>) -> Result<()> {
        self.0.runtime.submit(&recording.commands).await
    }

    /// As [`submit`](Self::submit), for callers without an executor.
    #[cfg(not(target_family = "wasm"))]
    pub fn submit_blocking(&self, recording: &Recording<R>) -> Result<()> {
        pollster::block_on(self.submit(recording))
    }

    /// Runs a recording as [`submit`](Self::submit) does, and returns how long it took.
    ///
    /// On a device with the feature `TIMESTAMP_QUERY` that is the device's own time, summed over
    /// the slices. Without it, or if any slice's timestamps were lost, it is the wall clock's, with
    /// encoding and waiting. Drivers may compile during a first run, so time a later one.
    pub async fn time(&self, recording: &Recording<R>) -> Result<Duration> {
        self.0.runtime.time(&recording.commands).await
    }
}
