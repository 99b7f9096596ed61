// Finds the cohorts that name each cluster of keys, in four passes.
//
// Atomics decide where a cluster's mentions and tasks lie, and in which order the mentions arrive. Sorting
// undoes that order, so each sum is the same in every run.

{% include "selection/sheet.wgsl" %}
{% include "selection/clusters.wgsl" %}

fn mentions_at(sheet: u32, cluster: u32) -> u32 {
    return 4u * (sheet_of(repeat_of(sheet)) + params.key_areas.z) + atomicLoad(&counts[cluster_at(sheet, cluster) + 1u]);
}
{% if pass in ["count", "scatter"] %}

// The most entries of a sorted list.
{{ param("most_kept: u32") }}

// A thread takes one entry. Of a list's entries in one cluster, the first speaks for all.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let lists = thread_index(invocation) / params.most_kept;
    let index = thread_index(invocation) - lists * params.most_kept;
    let sheet = lists / params.cohort_count;
    let cohort = lists - sheet * params.cohort_count;
    if sheet >= params.sheet_count {
        return;
    }
    let list = 4u * list_at(sheet, cohort);
    let count = selection[list];
    let own = selection[list + 4u + index] / params.cluster_blocks;
    let cluster = cohort_of(cohort).cluster_origin + own - params.first_cluster;
    let follows_another = (index > 0u) & (selection[list + 3u + index] / params.cluster_blocks == own);
    if (index >= count) | follows_another | (cluster >= params.clusters) {
        return;
    }
    let earlier = atomicAdd(&counts[cluster_at(sheet, cluster)], 1u);
  {% if pass == "scatter" %}
    var blocks = 0u;
    for (var next = index; next < min(index + params.cluster_blocks, count); next++) {
        let block = selection[list + 4u + next] - own * params.cluster_blocks;
        blocks |= select(0u, 1u << block, block < params.cluster_blocks);
    }
    selection[mentions_at(sheet, cluster) + earlier] = (cohort << BLOCK_BITS) | blocks;
  {% endif %}
}
{% elif pass == "place" %}

// A thread gives one cluster room for its mentions, which are then counted anew.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let sheet = thread_index(invocation) / params.clusters;
    if sheet < params.sheet_count {
        let cluster = cluster_at(sheet, thread_index(invocation) % params.clusters);
        let mentions = atomicExchange(&counts[cluster], 0u);
        atomicStore(&counts[cluster + 1u], atomicAdd(&counts[counts_at(sheet)], mentions));
    }
}
{% else %}

{% include "selection/sort.wgsl" %}
// The word and the number of the cluster's mentions, and its first task.
var<workgroup> found: vec3u;

// A workgroup sorts one cluster's mentions, and gives it tasks.
@compute @workgroup_size(SORTERS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let sheet = (params.first_workgroup + workgroup.x) / params.clusters;
    let cluster = (params.first_workgroup + workgroup.x) % params.clusters;
    if thread == 0u {
        let count = atomicLoad(&counts[cluster_at(sheet, cluster)]);
        let first_task = atomicAdd(&counts[counts_at(sheet) + 1u], params.cluster_tiles * tasks_a_tile(count));
        found = vec3u(mentions_at(sheet, cluster), count, first_task);
    }
    let own = workgroupUniformLoad(&found);
    let numbers = Numbers(own.x, own.y);
    if numbers.count > 1u {
        for (var index = thread; index < numbers.count; index += SORTERS) {
            put_number(numbers, index, selection[numbers.first + index]);
        }
        sort(numbers, thread);
        for (var index = thread; index < numbers.count; index += SORTERS) {
            selection[numbers.first + index] = number_in(numbers, index);
        }
    }
    for (var task = thread; task < params.cluster_tiles * tasks_a_tile(numbers.count); task += SORTERS) {
        store_quad(note_at(sheet, own.z + task), vec4u(cluster, task, own.xy));
    }
}
{% endif %}
