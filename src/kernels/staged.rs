//! The staged kernel: four passes over a stored score matrix. It is the simple one, and the only
//! one that can show its scores and weights.

use super::selection::reading_lists;
use crate::call::{Binder, CONTENT, Call, Job, POSITION, Recorder, SELECTION, WEIGHTS};
use crate::error::{Error, Result};
use crate::runtime::{
    LOOP_BUDGET, LaunchGrid, MOST_ADDITIONS, PLAIN_THREADS, Scratch, Shader, pieces,
};
use crate::schedule::Lists;
use crate::spec::Input;
use crate::tensor::Window;
use crate::terms::{Hook, Terms};

const PRODUCTS: &str = "products";
const MARKS: &str = "marks";
const SCORES: &str = "scores";
const SOFTMAX: &str = "softmax";
const VALUES: &str = "values";
const UNSOUND: &str = "unsound";

/// A thread passes twice over its share of a row.
const MOST_KEYS: usize = LOOP_BUDGET / 2 * PLAIN_THREADS;
/// The dispatches whose values are summed apart, before they join the rest.
const PIECES_APART: usize = 64;

pub(crate) fn check(call: &Call) -> Result<()> {
    call.computed_shape().weights()?;
    if call.shape.keys > MOST_KEYS {
        let expected = format!("at most {MOST_KEYS} for the staged kernel");
        return Err(Error::limit("keys", expected, call.shape.keys));
    }
    Ok(())
}

pub(super) fn shaders(terms: &Terms, binder: &Binder<'_>) -> Vec<(&'static str, Shader)> {
    let storage = binder.call.storage();
    let on_matrix = |template| Binder::on_band(template).buffer("scores", true);
    let hooked =
        |template, hooks| terms.hook(on_matrix(template).buffer("state", true), binder, hooks);
    let products = terms.hook(on_matrix("staged/products"), binder, &[Hook::Query]);
    let products =
        storage.bind(products.reads("q", binder.quads("q")), Input::K, binder.quads("k"));
    let values =
        storage.bind(hooked("staged/values", &[Hook::Keys]), Input::V, binder.scalars("v"));
    let unsound = storage.bind(hooked("staged/unsound", &[]), Input::V, binder.quads("v"));
    let (lists, scores) =
        (binder.scalars(Input::Selected.name()), hooked("staged/scores", Hook::SCORING));
    let marks = Binder::on_band("staged/marks").buffer(SELECTION, true);
    let mut shaders = vec![
        (PRODUCTS, (binder.product)(products, 64)),
        (SCORES, if lists.is_some() { scores.buffer(SELECTION, false) } else { scores }),
        (SOFTMAX, hooked("staged/softmax", &[Hook::Slope, Hook::Tally, Hook::Drop])),
        (VALUES, (binder.product)(values, binder.call.shape.value_size.min(64))),
        (UNSOUND, unsound),
    ];
    let exports = [CONTENT, POSITION, WEIGHTS].into_iter().filter_map(|name| {
        let shader = on_matrix("staged/export").buffer("state", true).define("pass", name);
        let shader = match name {
            POSITION => terms.hook_position(shader, binder, Hook::SCORING),
            WEIGHTS => terms.hook(shader, binder, Hook::FINISHING),
            _ => shader,
        };
        Some((name, shader.writes("pairs", binder.scalars(name)?)))
    });
    shaders.extend(exports);
    shaders.extend(lists.map(|lists| (MARKS, marks.reads(Input::Selected.name(), lists))));
    shaders
}

pub(super) fn record(
    recorder: &mut Recorder<'_>,
    patterns: u32,
    lists: Option<&Lists>,
) -> Result<()> {
    let (shape, band) = (recorder.call.shape, recorder.band);
    let chunks = || (0..band.region.chunks()).map(|chunk| band.region.chunk(chunk));
    recorder.clear_state()?;
    if shape.keys == 0 {
        return Ok(());
    }
    for slots in chunks() {
        recorder.run_product(
            Job::new(PRODUCTS).on_slots(slots.clone()),
            slots.len(),
            shape.head_size,
        )?;
    }
    export(recorder, CONTENT)?;
    export(recorder, POSITION)?;
    let work = LaunchGrid::plain(PLAIN_THREADS, 3 * shape.keys.div_ceil(PLAIN_THREADS)).work;
    let by_row = LaunchGrid { workgroups: band.records(), work };
    let mut job = Job::new(MARKS);
    if let Some(lists) = lists {
        recorder.commands.clear(recorder.runtime, Scratch(SELECTION), 0..band.needs.selection)?;
        job = job.with("block_keys", lists.block).with("mark_words", lists.mark_words(shape.keys));
        let grid = LaunchGrid::plain(band.records() * lists.length, 2);
        recorder.run(reading_lists(recorder, lists, job.clone()), grid)?;
    }
    recorder.run(job.named(SCORES).with("patterns", patterns), by_row)?;
    recorder.run(Job::new(SOFTMAX), by_row)?;
    for (index, slots) in chunks().flat_map(|slots| pieces(slots, MOST_ADDITIONS)).enumerate() {
        let joins = (index + 1) % PIECES_APART == 0 || slots.end == band.slots.end;
        let job = Job::new(VALUES).on_slots(slots.clone()).with("joins", joins);
        recorder.run_product(job, shape.value_size, slots.len())?;
    }
    for slots in chunks() {
        let threads = band.strips.1 * band.repeats() * slots.len();
        let job = recorder.on_strips(Job::new(UNSOUND).on_slots(slots).with("threads", threads));
        recorder.run(job, LaunchGrid::plain(threads, shape.value_size))?;
    }
    Ok(())
}

/// Writes the output of this name, if the call has it.
pub(super) fn export(recorder: &mut Recorder<'_>, name: &'static str) -> Result<()> {
    let pairs = recorder.band.records().saturating_mul(recorder.call.shape.keys);
    recorder
        .run(Job::new(name).binding("pairs", name, Window::default()), LaunchGrid::plain(pairs, 2))
}
