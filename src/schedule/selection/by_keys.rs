//! Tiles of keys, which walk the cohorts whose lists name them.
//!
//! Keys go in *clusters* of one block, or of several small ones. A *mention* says that a list names some of
//! a cluster. The device sorts each cluster's mentions, and gives popular clusters more tasks.

use std::ops::Range;

use super::{Lists, Selecting, Way};
use crate::runtime::pieces;
use crate::schedule::{Region, Roster, TaskList, TileShape};
use crate::spec::MAX_SELECTED;

/// A mention has a bit for each block of its cluster.
const MOST_CLUSTER_BLOCKS: usize = 8;

/// The clusters of one dispatch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyClusters {
    pub(crate) first: usize,
    pub(crate) count: usize,
    pub(crate) blocks: usize,
    /// The most keys of a tile, and the tiles of each cluster.
    pub(crate) lines: usize,
    pub(crate) tiles: usize,
    /// The most that the clusters can have together.
    pub(crate) mentions: usize,
}

/// All of a band's clusters.
pub(in crate::schedule) struct Clustered {
    shape: TileShape,
    clusters: KeyClusters,
    /// The most mentions of one cluster.
    longest: usize,
    task_steps: usize,
    clusters_a_list: usize,
}

impl Lists {
    /// How many times too many cohorts or entries a region has on one key head. A cluster may be named
    /// by all, and must still be sorted by one workgroup, and walked by `most_tasks`.
    pub(in crate::schedule) fn crowding(
        &self,
        region: &Region,
        tile: &TileShape,
        most_tasks: usize,
    ) -> [(u64, u64); 2] {
        let (rows, heads) = (region.rows.len(), region.members.len());
        let cohorts = ((rows + self.rows - 2) / self.rows + 1) * heads.div_ceil(self.heads);
        let entries = cohorts as u64 * self.cohort_entries(rows, heads) as u64;
        let walked = most_tasks * tile.most_steps * tile.step_keys;
        [(cohorts as u64, MAX_SELECTED as u64), (entries, walked as u64)]
    }
}

impl Selecting {
    /// Numbers the clusters, for tiles of `lines` keys. A dispatch has `room` for the sums of so many tasks,
    /// and a tile at most `most_tasks`.
    pub(in crate::schedule) fn clusters_of_keys(
        &mut self,
        roster: &Roster<'_>,
        (shape, lines): (TileShape, usize),
        [room, most_tasks]: [usize; 2],
    ) -> Clustered {
        let lists = self.selection.lists;
        let blocks = (lines / lists.block).clamp(1, MOST_CLUSTER_BLOCKS);
        let (cluster_keys, mut count) = (blocks * lists.block, 0);
        for plane in &self.planes {
            let cohorts = &mut self.cohorts[plane.clone()];
            let open = cohorts.iter().map(|own| own.open).filter(|[start, end]| start < end);
            let Some([start, end]) = open.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]) else {
                continue;
            };
            let own = start as usize / cluster_keys..(end as usize).div_ceil(cluster_keys);
            let origin = (count as u32).wrapping_sub(own.start as u32);
            cohorts.iter_mut().for_each(|cohort| cohort.cluster_origin = origin);
            count += own.len();
        }
        let kept = self.cohorts.iter().map(|cohort| lists.most_within(cohort.open));
        let mentions = kept.map(|kept| kept.min(self.selection.most_kept)).sum();
        let (lines, tiles) = (lines.min(cluster_keys), cluster_keys.div_ceil(lines));
        let clusters = KeyClusters { first: 0, count, blocks, lines, tiles, mentions };
        let longest = self.planes.iter().map(Range::len).max().unwrap_or(0);

        let steps_of =
            |mentions: usize| (mentions * self.selection.cohort_entries).div_ceil(shape.step_keys);
        let (all, repeats) = (steps_of(mentions) * tiles, roster.repeats.0 * roster.repeats.1);
        // The usual cluster should take one task, unless that leaves the device too few.
        let usual = 2 * steps_of(mentions.div_ceil(count));
        let task_steps = usual
            .min(all.saturating_mul(repeats) / shape.wanted_tasks)
            .max(shape.least_steps)
            .max(all.div_ceil(room.div_ceil(2)))
            .max(steps_of(longest).div_ceil(most_tasks))
            .min(steps_of(longest))
            .min(shape.most_steps);
        let fitting = self.budget / self.task_bytes(&shape, &Way::ByKeys(clusters), task_steps);
        let clusters_a_list = (room.div_ceil(2).min(fitting as usize) / tiles).max(1);
        Clustered { shape, clusters, longest, task_steps, clusters_a_list }
    }

    /// The dispatches on one chunk, each with whether some tile may take several tasks.
    pub(in crate::schedule) fn lists_by_keys(
        &mut self,
        clustered: &Clustered,
        chunk: usize,
        may_be_direct: bool,
    ) -> Vec<(TaskList, bool)> {
        let &Clustered { shape, clusters: all, longest, task_steps, clusters_a_list } = clustered;
        let (entries, task_entries) = (self.selection.cohort_entries, task_steps * shape.step_keys);
        let may_split = longest * entries > task_entries;
        let list = |own: Range<usize>| {
            let mentions = all.mentions.min(own.len() * longest);
            let further = if may_split { mentions * entries / task_entries } else { 0 };
            let tasks = (own.len().min(mentions) + further) * all.tiles;
            let clusters = KeyClusters { first: own.start, count: own.len(), mentions, ..all };
            let way = (shape, Way::ByKeys(clusters));
            (self.list(chunk, way, [tasks, task_steps], may_be_direct), may_split)
        };
        pieces(0..all.count, clusters_a_list).map(list).collect()
    }
}

impl Clustered {
    pub(in crate::schedule) fn lines(&self) -> usize {
        self.clusters.lines
    }
}
