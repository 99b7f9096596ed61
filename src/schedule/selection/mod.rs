//! Schedules a selected part, whose keys only the device knows.
//!
//! The host says which keys each row could still gain, which rows share a list, and how many tasks
//! the longest lists would take. Passes in `shaders/selection/` then write those tasks, in the form
//! of all others, behind a copy of the band's schedule.

mod by_keys;
mod by_rows;
mod open_keys;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

pub(crate) use by_keys::KeyClusters;
pub(super) use by_rows::RowLimits;
pub(crate) use by_rows::RowTiles;
use open_keys::OpenKeys;

use super::problem::MIB;
use super::{Problem, Roster, TaskList, TileShape, Words};
use crate::error::Result;
use crate::spec::{SelectedPart, Shape};
use crate::tensor::Layout;

/// The most numbers that are sorted in workgroup memory.
pub(crate) const HELD_NUMBERS: usize = 2048;

/// A call's selected part, with the shape of its tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lists {
    pub(crate) rows: usize,
    /// At most the call's keys, which a larger block would name just the same.
    pub(crate) block: usize,
    /// The neighbouring heads that share a list.
    pub(crate) heads: usize,
    pub(crate) length: usize,
    /// Whether items have lists of their own, and whether key heads do.
    varies: [bool; 2],
}

/// What the device needs to write a band's selected tasks.
#[derive(Debug)]
pub(crate) struct Selection {
    pub(crate) lists: Lists,
    /// The quad at which each stored entry has its open keys.
    pub(crate) open_keys: u32,
    /// The quad of the cohorts, and their number.
    pub(crate) cohorts: (u32, usize),
    /// The word at which each cohort has `cohort_entries` entries, of which the last may be spare.
    pub(crate) members: u32,
    pub(crate) cohort_entries: usize,
    /// The most entries of a list that can name an open key.
    pub(crate) most_kept: usize,
    /// The repeats that have other lists, and so a *sheet* of their own: by item, and by key head.
    pub(crate) sheets: [usize; 2],
    /// Those of the band's largest dispatch.
    task_quads: u64,
}

/// The entries of one item and key head that share a list, as `shaders/selection/sheet.wgsl` reads them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Cohort {
    /// From the first to the last key that is open to any of them.
    open: [u32; 2],
    /// Keys that are open to all of them.
    whole: [u32; 2],
    entries: u32,
    /// What numbers the clusters of its plane's keys among those of the band. It may wrap.
    cluster_origin: u32,
    unused: [u32; 2],
}

/// The tasks of one dispatch, which the device writes just before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SelectedTasks {
    pub(crate) tile: TileShape,
    /// Whether it is the first on its chunk of keys, and so has the lists sorted.
    pub(crate) is_first: bool,
    /// Whether a tile's only task writes the gradients itself.
    pub(crate) is_direct: bool,
    pub(crate) way: Way,
    pub(crate) areas: Areas,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    ByRows(RowTiles),
    ByKeys(KeyClusters),
}

/// The quads of a sheet at which a dispatch has each of its arrays. The sorted lists come before them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Areas {
    pub(crate) series: u64,
    /// For each task, its tile as `backward/collect.wgsl` reads it.
    pub(crate) tiles: u64,
    pub(crate) runs: u64,
    /// For each step, any gathered positions and then its mask.
    pub(crate) steps: u64,
    pub(crate) gathered_quads: u64,
    pub(crate) step_quads: u64,
    /// The rest are only for tiles of keys.
    pub(crate) members: u64,
    pub(crate) notes: u64,
    pub(crate) segments: u64,
    end: u64,
}

/// A band's selection while it is being scheduled.
pub(super) struct Selecting {
    selection: Selection,
    cohorts: Vec<Cohort>,
    /// Those of each cohort, end to end.
    entries: Vec<u32>,
    /// The cohorts of each plane.
    planes: Vec<Range<usize>>,
    /// Those in which some key is open.
    chunks: Range<usize>,
    /// The bytes that the tasks of one dispatch should take in each sheet.
    budget: u64,
    /// That of the latest dispatch.
    sorted_chunk: Option<usize>,
}

impl Lists {
    pub(crate) fn new(part: SelectedPart, layout: &Layout, shape: &Shape) -> Self {
        let [items, groups, _, length] = layout.dims();
        Self {
            rows: part.rows.min(shape.queries).max(1),
            block: part.block.min(shape.keys).max(1),
            heads: (shape.heads / groups.max(1)).max(1),
            length,
            varies: [items > 1, groups > 1],
        }
    }

    /// The entries of a cohort, among so many rows and so many heads of one key head.
    pub(crate) fn cohort_entries(&self, rows: usize, heads: usize) -> usize {
        (self.rows.min(rows) * self.heads.min(heads)).max(1)
    }

    /// The words in which the staged kernel has a bit for each block of a record's keys.
    pub(crate) fn mark_words(&self, keys: usize) -> usize {
        keys.div_ceil(self.block).div_ceil(128) * 4
    }

    /// The most entries that name any of these keys.
    fn most_within(&self, [start, end]: [u32; 2]) -> usize {
        let blocks = (end as usize).div_ceil(self.block) - start as usize / self.block;
        self.length.min(blocks)
    }
}

impl Selection {
    /// For each cohort: a quad that describes its sorted list, the list, and room to sort a long one.
    pub(crate) fn list_quads(&self) -> usize {
        let length = self.lists.length;
        1 + length.div_ceil(4) * if length > HELD_NUMBERS { 2 } else { 1 }
    }

    pub(crate) fn sheet_count(&self) -> usize {
        self.sheets[0] * self.sheets[1]
    }

    pub(crate) fn sheet_quads(&self) -> u64 {
        self.all_list_quads() + self.task_quads
    }

    pub(super) fn bytes(&self) -> u64 {
        self.sheet_quads().saturating_mul(16 * self.sheet_count() as u64)
    }

    fn all_list_quads(&self) -> u64 {
        self.cohorts.1 as u64 * self.list_quads() as u64
    }
}

impl Problem {
    /// For the sorted lists of a band, and the tasks of one of its dispatches.
    pub(super) fn selection_budget(&self) -> u64 {
        self.limits.binding_bytes.min(64 * MIB)
    }
}

impl Selecting {
    /// None, if no list can add a key to any of the band's rows.
    pub(super) fn start(roster: &mut Roster<'_>, words: &mut Words) -> Result<Option<Self>> {
        let Some(lists) = roster.problem.lists.filter(|lists| lists.length > 0) else {
            return Ok(None);
        };
        let open_keys = OpenKeys::find(roster, words)?;
        let Some(chunks) = open_keys.chunks(roster) else { return Ok(None) };
        let (mut cohorts, mut entries, mut planes) = (Vec::new(), Vec::new(), Vec::new());
        for plane in roster.planes.iter().filter(|plane| !plane.is_empty()) {
            let list_of = |entry: usize| {
                let head = roster.entries.get(entry).head as usize;
                (roster.place(entry).1 / lists.rows, head / lists.heads)
            };
            let mut members = Vec::from_iter(plane.clone().map(|entry| (list_of(entry), entry)));
            members.sort_unstable();
            let first = cohorts.len();
            for members in members.chunk_by(|a, b| a.0 == b.0) {
                let own = members.iter().map(|&(_, entry)| entry);
                let [open, whole] = open_keys.of_all(own.clone());
                let count = members.len() as u32;
                cohorts.push(Cohort { open, whole, entries: count, ..Cohort::zeroed() });
                entries.extend(own.map(|entry| entry as u32));
            }
            planes.push(first..cohorts.len());
        }
        let (items, key_heads) = roster.repeats;
        let own = |varies: bool, repeats: usize| if varies { repeats } else { 1 };
        let most = |of: &dyn Fn(&Cohort) -> usize| cohorts.iter().map(of).max().unwrap_or(0);
        let in_a_chunk = roster.region.chunk_length.div_ceil(lists.block) + 1;
        let selection = Selection {
            lists,
            open_keys: open_keys.write(words),
            cohorts: (0, cohorts.len()),
            members: 0,
            cohort_entries: most(&|cohort| cohort.entries as usize),
            most_kept: most(&|cohort| lists.most_within(cohort.open)).min(in_a_chunk),
            sheets: [own(lists.varies[0], items), own(lists.varies[1], key_heads)],
            task_quads: 0,
        };
        let budget = roster.problem.selection_budget() / 4 / selection.sheet_count() as u64;
        Ok(Some(Self { selection, cohorts, entries, planes, chunks, budget, sorted_chunk: None }))
    }

    pub(super) fn chunks(&self) -> Range<usize> {
        self.chunks.clone()
    }

    /// Writes the cohorts, which the ways have finished with.
    pub(super) fn finish(self, words: &mut Words) -> Selection {
        let pitch = self.selection.cohort_entries;
        let mut members = Vec::with_capacity(self.cohorts.len() * pitch);
        for entries in self.entries_of_cohorts() {
            members.extend(entries);
            members.resize(members.len().next_multiple_of(pitch), entries[0]);
        }
        let cohorts = (words.push(&self.cohorts), self.cohorts.len());
        Selection { cohorts, members: words.push_words(&members), ..self.selection }
    }

    fn entries_of_cohorts(&self) -> impl Iterator<Item = &[u32]> {
        let mut rest = &self.entries[..];
        self.cohorts.iter().filter_map(move |cohort| rest.split_off(..cohort.entries as usize))
    }

    /// Makes room for tasks of so many steps. Each number in what they walk stands for `unit` others.
    fn areas(&self, tile: &TileShape, way: &Way, [tasks, steps]: [usize; 2]) -> Areas {
        let (unit, member_quads, notes, segments) = match way {
            Way::ByRows(_) => (self.selection.lists.block, 0, 0, 0),
            Way::ByKeys(clusters) => {
                (self.selection.cohort_entries, 1 + tile.rows.div_ceil(4), 1, clusters.mentions)
            }
        };
        let gathered_quads =
            if unit.is_multiple_of(tile.step_keys) { 0 } else { tile.step_keys / 4 };
        let step_quads = gathered_quads + (tile.rows * tile.step_keys).div_ceil(128);
        let mut end = self.selection.all_list_quads();
        let [series, tiles, runs, steps, members, notes] =
            [2, 1, steps, steps * step_quads, member_quads, notes].map(|quads| {
                let start = end;
                end += tasks as u64 * quads as u64;
                start
            });
        Areas {
            series,
            tiles,
            runs,
            steps,
            gathered_quads: gathered_quads as u64,
            step_quads: step_quads as u64,
            members,
            notes,
            segments: end,
            end: end + segments.div_ceil(4) as u64,
        }
    }

    /// The bytes that one task of so many steps takes in each sheet.
    fn task_bytes(&self, tile: &TileShape, way: &Way, steps: usize) -> u64 {
        let areas = self.areas(tile, way, [1, steps]);
        16 * (areas.segments - areas.series)
    }

    /// One dispatch. It has the lists sorted, if it is the first on its chunk.
    fn list(
        &mut self,
        chunk: usize,
        (tile, way): (TileShape, Way),
        sizes @ [tasks, most_steps]: [usize; 2],
        is_direct: bool,
    ) -> TaskList {
        let areas = self.areas(&tile, &way, sizes);
        self.selection.task_quads = self.selection.task_quads.max(areas.end - areas.series);
        let is_first = self.sorted_chunk.replace(chunk) != Some(chunk);
        let selected = Some(SelectedTasks { tile, is_first, is_direct, way, areas });
        TaskList {
            chunk,
            series: (areas.series as u32, tasks),
            tasks,
            most_steps,
            bundle: 1,
            selected,
        }
    }
}
