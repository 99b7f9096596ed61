//! What all fused kernels share: their bindings, the rows' listed keys, and merging their parts.

use super::choice::Kernels;
use super::skipping::{self, Skipper};
use super::{Form, Hardware, TiledKernel, selection};
use crate::call::{Binder, Bindings, Job, OUTPUT, Recorder};
use crate::error::Result;
use crate::runtime::{LaunchGrid, Shader, Storage, pieces};
use crate::schedule::{FusedWalk, merge_rounds};
use crate::spec::{Input, Pattern};
use crate::tensor::Element;
use crate::terms::{Hook, Terms};

pub(super) const TILES: &str = "tiles";
const SELECTED: &str = "selected tiles";
const LISTED: &str = "listed";
const COMBINE: &str = "combine";

/// The most listed keys that a thread takes at once.
const LISTED_AT_ONCE: usize = 4;

pub(super) fn shaders(
    hardware: &Hardware,
    Kernels { usual, selected, .. }: &Kernels,
    pattern: &Pattern,
    terms: &Terms,
    binder: &Binder<'_>,
) -> Vec<(&'static str, Shader)> {
    let attending = |shader: Shader, more_hooks: &[Hook]| {
        let shader = shader.buffer("schedule", false).buffer("state", true);
        let shader = shader.reads("q", binder.quads("q"));
        let shader = [Input::K, Input::V].into_iter().fold(shader, |shader, stored| {
            binder.call.storage().bind(shader, stored, binder.quads(stored.name()))
        });
        terms.hook(shader, binder, &[&[Hook::Query], Hook::SCORING, more_hooks].concat())
    };
    let listed = pattern.listed_keys().min(LISTED_AT_ONCE);
    let is_f32 = |output: Storage| output.element == Element::F32;
    let walking = |tile: &TiledKernel, skips_hidden: bool| {
        attending(tile.shader.clone(), Hook::FINISHING)
            .define("tile_rows", tile.shape.rows)
            .define("step_keys", tile.shape.step_keys)
            .define("makes_up_for_rounding", binder.quads(OUTPUT).is_some_and(is_f32))
            .define("weighs_rests", binder.call.needs_whole_weights)
            .define("skips_hidden", skips_hidden)
            .define("adds_lists", listed > 0 && tile.shape.longest_list > 0)
    };
    let (tiles, is_software) =
        (walking(usual, terms.visibility().is_some()), hardware.is_software());
    let has_room = Bindings::of(binder.call).have_room(&tiles) && !terms.adds_values();
    let output = binder.quads(OUTPUT).filter(|output| output.in_quads && has_room);

    let combine = Binder::on_band("kernels/combine").buffer("state", true).writes(OUTPUT, output);
    let combine = terms
        .hook(combine, binder, &[Hook::MERGING, Hook::FINISHING].concat())
        .define("thread_quads", combined_quads(is_software))
        // A GPU waits long for each load, and can wait for several at once.
        .define("parts_at_once", if is_software { 1 } else { 4 });
    let mut shaders = vec![(TILES, tiles.writes(OUTPUT, output)), (COMBINE, combine)];
    shaders.extend(skipping::shaders(&usual.shape, false, terms, binder));
    if let Some(tile) = selected {
        shaders.push((SELECTED, walking(tile, false).writes(OUTPUT, output)));
        shaders.extend(selection::shaders(hardware, &tile.shape, false, binder));
    }
    if listed > 0 {
        shaders.push((
            LISTED,
            attending(Shader::new("kernels/listed"), &[]).define("keys_at_once", listed),
        ));
    }
    shaders
}

/// Neighbouring threads should take neighbouring quads on a GPU, and load little on a CPU.
fn combined_quads(is_software: bool) -> usize {
    if is_software { 4 } else { 1 }
}

/// Returns whether that has written the output, which saves a dispatch.
pub(super) fn record(
    form: &Form,
    recorder: &mut Recorder<'_>,
    walk: &FusedWalk,
    skipper: &Skipper,
) -> Result<bool> {
    let (band, shape, tile) = (recorder.band, recorder.call.shape, walk.tile);
    let pair_work = shape.head_size + shape.value_size;
    let listed_in_tiles = if walk.tasks_take_lists { walk.longest_list } else { 0 };
    let merging_writes = form.geometry.writes_output && walk.parts > 1;
    let on_lists = |job, keys: std::ops::Range<usize>| {
        Job::new(job)
            .with("key_lists", walk.key_lists)
            .with("first_listed", keys.start)
            .with("end_listed", keys.end)
    };

    if walk.has_gaps {
        recorder.clear_state()?;
    }
    for (number, list) in walk.task_lists.iter().enumerate() {
        selection::before(recorder, list)?;
        let (kernel, tile) = list.selected.map_or((TILES, tile), |own| (SELECTED, own.tile));
        let job = recorder.on_tasks(on_lists(kernel, 0..listed_in_tiles), list);
        let job = job.with("chunk", list.chunk).writing_output(walk.is_direct);
        let job = skipper.before(recorder, number, false, job, tile.step_keys)?;
        let pairs =
            tile.workgroup_tasks * tile.rows * (tile.step_keys * list.most_steps + listed_in_tiles);
        let workgroups = (list.tasks * band.repeats()).div_ceil(tile.workgroup_tasks);
        recorder.run(job, LaunchGrid { workgroups, work: pairs as u64 * pair_work as u64 })?;
    }
    for (part, keys) in pieces(listed_in_tiles..walk.longest_list, tile.list_piece).enumerate() {
        for chunk in 0..band.region.chunks() {
            let job = on_lists(LISTED, keys.clone())
                .on_slots(band.region.chunk(chunk))
                .with("part", part);
            recorder.run(job, LaunchGrid::plain(band.records(), keys.len() * pair_work))?;
        }
    }
    for round in merge_rounds(walk.parts) {
        let (quads, merged) =
            (combined_quads(form.is_software), round.parts.div_ceil(round.groups));
        let job = Job::new(COMBINE)
            .with("first_part", round.first)
            .with("parts", round.parts)
            .with("merged_parts", merged)
            .with("part_counts", if round.first == 0 { walk.part_counts } else { 0 })
            .writing_output(merging_writes && round.groups == 1);
        let threads = round.groups * band.records() * shape.value_size.div_ceil(4 * quads);
        recorder.run(job, LaunchGrid::plain(threads, 4 * quads * merged))?;
    }
    Ok(walk.is_direct || merging_writes)
}
