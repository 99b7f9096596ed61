//! The passes that turn a selected part's lists into tasks, just before a kernel walks those.

use super::Hardware;
use crate::call::{Binder, Job, Recorder, SELECTION};
use crate::error::Result;
use crate::runtime::{LaunchGrid, PLAIN_THREADS, Scratch, Shader};
use crate::schedule::{
    HELD_NUMBERS, KeyClusters, Lists, RowTiles, SelectedTasks, Selection, TaskList, TileShape, Way,
};
use crate::spec::Input;

const LISTS: &str = "sorted lists";
/// By rows, and by keys.
const STEPS: [&str; 2] = ["steps by rows", "steps by keys"];
/// In the order in which they run.
const MENTIONS: [&str; 4] = ["count", "place", "scatter", "sort"];
const COUNTS: &str = "counts";
/// The words of a mask that one thread finds.
const THREAD_WORDS: usize = 8;
/// The quads of the schedule that one thread copies.
const THREAD_QUADS: usize = 16;

/// The passes for the tiles of one way.
pub(super) fn shaders(
    hardware: &Hardware,
    tile: &TileShape,
    by_keys: bool,
    binder: &Binder<'_>,
) -> Vec<(&'static str, Shader)> {
    let pass = |template| Binder::on_band(template).buffer(SELECTION, true);
    // Barriers cost a software driver as much for an idle thread as for a busy one.
    let is_wide = !hardware.runtime.may_cut_loops() && hardware.holds(256, 0);
    let sorting = |shader: Shader| {
        shader
            .define("threads", if is_wide { 256 } else { PLAIN_THREADS })
            .define("held_numbers", HELD_NUMBERS)
    };
    let lists = sorting(pass("selection/lists"))
        .define("thread_quads", THREAD_QUADS)
        .reads(Input::Selected.name(), binder.scalars(Input::Selected.name()));
    let steps = pass("selection/steps")
        .define("by_keys", by_keys)
        .define("tile_rows", tile.rows)
        .define("step_keys", tile.step_keys)
        .define("mask_keys", tile.mask_keys)
        .define("thread_words", THREAD_WORDS);
    let steps = if by_keys { steps.buffer(COUNTS, true) } else { steps };
    let mentions = MENTIONS.into_iter().filter(|_| by_keys).map(|name| {
        (name, sorting(pass("selection/mentions")).define("pass", name).buffer(COUNTS, true))
    });
    [(LISTS, lists), (STEPS[usize::from(by_keys)], steps)].into_iter().chain(mentions).collect()
}

/// Has the device write a dispatch's tasks, if they are those of a selected part.
pub(super) fn before(recorder: &mut Recorder<'_>, list: &TaskList) -> Result<()> {
    let Some((selection, selected)) = recorder.band.selection.as_ref().zip(list.selected) else {
        return Ok(());
    };
    let SelectedTasks { tile, areas, .. } = selected;
    let job = Job::new(LISTS)
        .on_slots(recorder.band.region.chunk(list.chunk))
        .with("sheets", recorder.sheets())
        .with("sheet_count", selection.sheet_count())
        .with("block_keys", selection.lists.block)
        .with("open_keys", selection.open_keys)
        .with("cohorts", selection.cohorts.0)
        .with("cohort_count", selection.cohorts.1)
        .with("cohort_members", selection.members)
        .with("cohort_entries", selection.cohort_entries)
        .with("list_quads", selection.list_quads());
    if selected.is_first {
        sort_lists(recorder, selection, job.clone())?;
    }
    let quads = |quads: [u64; 4]| quads.map(|quad| quad as usize);
    let job = job
        .with("tasks", list.tasks)
        .with("task_steps", list.most_steps)
        .with("task_areas", quads([areas.series, areas.tiles, areas.runs, areas.steps]))
        .with("key_areas", quads([areas.members, areas.notes, areas.segments, 0]))
        .with("gathered_quads", areas.gathered_quads)
        .with("step_quads", areas.step_quads)
        .with("is_direct", selected.is_direct)
        .with("takes_row_parts", !recorder.call.is_backward());
    let job = match selected.way {
        Way::ByRows(RowTiles { first, tasks_a_tile, first_task, first_part }) => job
            .named(STEPS[0])
            .with("row_tiles", first)
            .with("tasks_a_tile", tasks_a_tile)
            .with("first_task", first_task)
            .with("first_part", first_part),
        Way::ByKeys(clusters) => {
            let job = job.with("task_entries", list.most_steps * tile.step_keys);
            sort_mentions(recorder, selection, clusters, job)?.named(STEPS[1])
        }
    };
    let words = (tile.rows * tile.step_keys).div_ceil(32);
    let steps = selection.sheet_count() * list.tasks * list.most_steps;
    recorder.run(job, LaunchGrid::plain(steps * words.div_ceil(THREAD_WORDS), 32 * THREAD_WORDS))
}

/// A job that reads the tensor of lists, with `list_of` in `shaders/selection/given.wgsl`.
pub(super) fn reading_lists(recorder: &Recorder<'_>, lists: &Lists, job: Job) -> Job {
    let (name, first_row) = (Input::Selected.name(), recorder.call.rows.start);
    let rows = &recorder.band.region.rows;
    let own = (first_row + rows.start) / lists.rows..(first_row + rows.end).div_ceil(lists.rows);
    job.binding(name, name, [None, None, Some(own), None])
        .with("list_length", lists.length)
        .with("list_heads", lists.heads)
        .with("list_rows", lists.rows)
        .with("first_call_row", first_row)
}

/// The same dispatch copies the schedule, which saves a decoding step one.
fn sort_lists(recorder: &mut Recorder<'_>, selection: &Selection, job: Job) -> Result<()> {
    let quads = recorder.band.needs.schedule as usize / 16;
    let lists = selection.sheet_count() * selection.cohorts.1;
    let workgroups = lists + quads.div_ceil(THREAD_QUADS * PLAIN_THREADS);
    let job = reading_lists(recorder, &selection.lists, job);
    recorder.run(job, LaunchGrid { workgroups, work: sorting_work(selection.lists.length) })
}

/// Returns the job with all that describes the clusters.
fn sort_mentions(
    recorder: &mut Recorder<'_>,
    selection: &Selection,
    clusters: KeyClusters,
    job: Job,
) -> Result<Job> {
    let (sheets, counts) = (selection.sheet_count(), Scratch("mention counts"));
    let bytes = (8 * sheets as u64 * (clusters.count as u64 + 1)).next_multiple_of(16);
    recorder.commands.clear(recorder.runtime, counts, 0..bytes)?;
    let job = job
        .on_scratch(COUNTS, counts, bytes)
        .with("most_kept", selection.most_kept)
        .with("first_cluster", clusters.first)
        .with("clusters", clusters.count)
        .with("cluster_blocks", clusters.blocks)
        .with("cluster_tiles", clusters.tiles)
        .with("tile_keys", clusters.lines);
    let by_entry = LaunchGrid::plain(sheets * selection.cohorts.1 * selection.most_kept, 8);
    let work = sorting_work(clusters.mentions.div_ceil(clusters.count));
    let grids = [
        by_entry,
        LaunchGrid::plain(sheets * clusters.count, 4),
        by_entry,
        LaunchGrid { workgroups: sheets * clusters.count, work },
    ];
    for (pass, grid) in MENTIONS.into_iter().zip(grids) {
        recorder.run(job.clone().named(pass), grid)?;
    }
    Ok(job)
}

fn sorting_work(numbers: usize) -> u64 {
    let rounds = numbers.next_power_of_two().ilog2() as usize + 1;
    LaunchGrid::plain(1, numbers.div_ceil(PLAIN_THREADS) * rounds * rounds).work
}
