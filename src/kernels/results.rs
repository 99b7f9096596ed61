//! Writes a band's results from its merged partial ones. These shaders bind no input, so outputs can
//! share a buffer with inputs.

use super::{Form, staged};
use crate::call::{Binder, Job, LSE, OUTPUT, Recorder, STATISTICS, WEIGHTS};
use crate::error::Result;
use crate::runtime::{LaunchGrid, Shader, Storage};
use crate::terms::{Hook, Terms};

pub(super) fn shaders(terms: &Terms, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
    let writing = |template, name, storage: Option<Storage>| {
        let shader =
            terms.hook(Binder::on_band(template).buffer("state", true), binder, Hook::FINISHING);
        Some((name, shader.writes(name, storage?)))
    };
    let shaders = [
        writing("kernels/output", OUTPUT, binder.quads(OUTPUT)),
        writing("kernels/totals", LSE, binder.scalars(LSE)),
        writing("kernels/totals", STATISTICS, binder.scalars(STATISTICS)),
    ];
    shaders.into_iter().flatten().collect()
}

pub(super) fn record(form: &Form, recorder: &mut Recorder<'_>, has_output: bool) -> Result<()> {
    let (records, value_size) = (recorder.band.records(), recorder.call.shape.value_size);
    if !has_output {
        // Neighbouring threads should write neighbouring addresses on a GPU, and load little on a CPU.
        let threads = if form.is_software { 1 } else { value_size.div_ceil(4) };
        let job = Job::new(OUTPUT).with("record_threads", threads).writing_output(true);
        recorder.run(job, LaunchGrid::plain(records * threads, 2 * value_size / threads))?;
    }
    recorder.run(Job::new(LSE), LaunchGrid::plain(records, 8))?;
    recorder.run(Job::new(STATISTICS), LaunchGrid::plain(records, 8))?;
    staged::export(recorder, WEIGHTS)
}
