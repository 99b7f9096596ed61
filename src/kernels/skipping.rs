//! Lets fused kernels skip the steps that a term's `Visible` hook hides, and test no pair in those
//! that it leaves whole. Before each of their dispatches, a pass over the same tasks finds those.

use crate::call::{Binder, Job, Recorder, TABLES};
use crate::error::Result;
use crate::runtime::{LaunchGrid, PLAIN_THREADS, Shader};
use crate::schedule::{Band, TileShape, Words};
use crate::terms::{FINGERPRINT, Hook, Tables, Terms};

/// By rows, and by keys.
const PASSES: [&str; 2] = ["visibility by rows", "visibility by keys"];
/// The steps whose bits share a word.
const GROUP_STEPS: usize = 32;
/// The words that one thread adds to the fingerprint.
const THREAD_WORDS: usize = 64;

/// The passes for a kernel's tiles, if the call has such a term.
pub(super) fn shaders(
    tile: &TileShape,
    by_keys: bool,
    terms: &Terms,
    binder: &Binder<'_>,
) -> Vec<(&'static str, Shader)> {
    let Some(dependence) = terms.visibility() else { return Vec::new() };
    let shader = Shader::new("kernels/visibility")
        .define("tile_rows", tile.rows)
        .define("step_keys", tile.step_keys)
        .define("by_keys", by_keys)
        .define("writes_words", true)
        .buffer("schedule", true)
        .buffer(TABLES, true);
    let hashing = (FINGERPRINT, Shader::new("kernels/fingerprint").buffer(TABLES, true));
    let pass = (PASSES[usize::from(by_keys)], terms.hook(shader, binder, &[Hook::Visible]));
    [pass].into_iter().chain((!dependence.on_copies.is_empty()).then_some(hashing)).collect()
}

/// For each dispatch, the tasks that are tested, and the groups of steps that each has room for.
fn sizes(band: &Band, terms: &Terms) -> Vec<(usize, usize)> {
    let Some(dependence) = terms.visibility() else { return Vec::new() };
    let repeats = if dependence.on_plane { band.repeats() } else { 1 };
    let lists = band.task_lists().into_iter();
    lists.map(|list| (list.tasks * repeats, list.most_steps.div_ceil(GROUP_STEPS))).collect()
}

/// Makes room in the tables for one dispatch's answers, and in the schedule to remember all of the
/// band's, if they take at most `spare_quads`.
pub(crate) fn lay_out(
    band: &Band,
    terms: &Terms,
    tables: &mut Tables,
    words: &mut Words,
    spare_quads: usize,
) {
    let sizes = sizes(band, terms);
    let groups = || sizes.iter().map(|&(tasks, groups)| tasks as u64 * groups as u64);
    let quads: u64 = groups().sum();
    if quads <= spare_quads as u64 {
        tables.remembered = words.push_zeros(quads as usize);
    }
    tables.reserve("step_bits", 2 * groups().max().unwrap_or(0));
}

/// Records the passes for a band's dispatches.
pub(super) struct Skipper {
    /// As [`sizes`], each with the quad of the schedule that remembers it, or 0.
    dispatches: Vec<(usize, usize, usize)>,
}

impl Skipper {
    /// In a recording's first band, this also takes the fingerprint.
    pub(super) fn start(
        recorder: &mut Recorder<'_>,
        terms: &Terms,
        tables: &Tables,
    ) -> Result<Self> {
        if let Some(dependence) = terms.visibility().filter(|_| recorder.is_first) {
            recorder.clear_tables(tables.area(FINGERPRINT))?;
            for input in dependence.on_copies {
                let first = tables.area(input.name()).start as usize;
                let words: usize = recorder
                    .call
                    .layout(input.name())
                    .map_or(0, |layout| layout.dims().iter().product());
                let threads = words.div_ceil(THREAD_WORDS).next_multiple_of(PLAIN_THREADS);
                let job =
                    Job::new(FINGERPRINT).with("first_word", first).with("end_word", first + words);
                recorder
                    .run(job.with("threads", threads), LaunchGrid::plain(threads, THREAD_WORDS))?;
            }
        }
        let mut next = tables.remembered.start;
        let dispatches = sizes(recorder.band, terms).into_iter().map(|(tasks, groups)| {
            let first = next;
            next += if tables.remembered.is_empty() { 0 } else { tasks * groups };
            (tasks, groups, first)
        });
        Ok(Self { dispatches: dispatches.collect() })
    }

    /// Runs the pass for the band's dispatch of this number, and returns its job with what it then needs.
    pub(super) fn before(
        &self,
        recorder: &mut Recorder<'_>,
        number: usize,
        by_keys: bool,
        job: Job,
        step_keys: usize,
    ) -> Result<Job> {
        let Some(&(tasks, groups, remembered)) = self.dispatches.get(number) else {
            return Ok(job);
        };
        let job = job.with("tested_tasks", tasks).with("task_groups", groups);
        let pass = job.clone().named(PASSES[usize::from(by_keys)]).with("remembered", remembered);
        recorder.run(
            pass,
            LaunchGrid::plain(tasks * groups * PLAIN_THREADS, GROUP_STEPS * step_keys),
        )?;
        Ok(job)
    }
}
