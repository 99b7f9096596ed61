// Clusters of keys, and their mentions. A mention has a cohort in its high bits, and in its low ones a
// bit for each block of the cluster that the cohort's list names.

// Those of the dispatch, among all the band's.
{{ param("first_cluster: u32") }}
{{ param("clusters: u32") }}
{{ param("cluster_blocks: u32") }}
{{ param("cluster_tiles: u32") }}
// The most entries that one task walks.
{{ param("task_entries: u32") }}
// The quads of a sheet at which each task has its members and its note, and where the mentions start.
{{ param("key_areas: vec4u") }}

const BLOCK_BITS = 8u;

// For each sheet: the mentions and the tasks so far, and then each cluster's number of mentions and its first.
@group(0) @binding({{ binding.counts }}) var<storage, read_write> counts: array<atomic<u32>>;

fn counts_at(sheet: u32) -> u32 {
    return 2u * sheet * (params.clusters + 1u);
}

fn cluster_at(sheet: u32, cluster: u32) -> u32 {
    return counts_at(sheet) + 2u + 2u * cluster;
}

// A task's note has its cluster, its place among the cluster's tasks, and the word and the number of its mentions.
fn note_at(sheet: u32, task: u32) -> u32 {
    return sheet_of(repeat_of(sheet)) + params.key_areas.y + task;
}

fn tasks_a_tile(mentions: u32) -> u32 {
    return divide_up(mentions * params.cohort_entries, params.task_entries);
}
