// Sorts each cohort's list, and drops its repeats and all entries that name no open key of this chunk.
// A workgroup takes one list. Those after the last list's copy the schedule.

{% include "selection/sheet.wgsl" %}
{% include "selection/given.wgsl" %}
{% include "selection/sort.wgsl" %}

const DROPPED = 0xffffffffu;

// Of each thread's share of the sorted list.
var<workgroup> kept_counts: array<u32, SORTERS>;

fn is_kept(numbers: Numbers, index: u32) -> bool {
    let entry = number_in(numbers, index);
    return (entry != DROPPED) & ((index == 0u) | (entry != number_in(numbers, max(index, 1u) - 1u)));
}

fn sort_list(sheet: u32, cohort: u32, thread: u32) {
    let row = row_of(first_entry_of(cohort), repeat_of(sheet));
    let keys = held_within(key_map_of(row), cohort_of(cohort).open);
    let first_block = keys.x / params.block_keys;
    let end_block = select(divide_up(keys.y, params.block_keys), 0u, keys.x == keys.y);
    let list = list_at(sheet, cohort);
    let numbers = Numbers(4u * (list + 1u + quads_of(params.list_length)), params.list_length);
    for (var index = thread; index < numbers.count; index += SORTERS) {
        let entry = given_entry(given_list(row), index);
        put_number(numbers, index, select(DROPPED, entry, (entry >= first_block) & (entry < end_block)));
    }
    sort(numbers, thread);

    let share = divide_up(numbers.count, SORTERS);
    let own = min(vec2u(thread, thread + 1u) * share, vec2u(numbers.count));
    var kept = 0u;
    for (var index = own.x; index < own.y; index++) {
        kept += u32(is_kept(numbers, index));
    }
    kept_counts[thread] = kept;
    workgroupBarrier();
    var rank = 0u;
    for (var other = 0u; other < select(thread, 0u, kept == 0u); other++) {
        rank += kept_counts[other];
    }
    for (var index = own.x; index < own.y; index++) {
        if is_kept(numbers, index) {
            selection[4u * (list + 1u) + rank] = number_in(numbers, index);
            rank++;
        }
    }
    storageBarrier();
    if thread == 0u {
        describe(list, divide_up(numbers.count, share), keys);
    }
}

// Writes the quad before a list that so many threads have filled. Its ends may lie partly outside `keys`.
fn describe(list: u32, threads: u32, keys: vec2u) {
    var count = 0u;
    for (var thread = 0u; thread < threads; thread++) {
        count += kept_counts[thread];
    }
    let last = max(count, 1u) - 1u;
    let starts = vec2u(selection[4u * (list + 1u)], selection[4u * (list + 1u) + last]) * params.block_keys;
    let end = last * params.block_keys + min(params.block_keys, keys.y - starts.y);
    store_quad(list, select(vec4u(count, keys.x - min(starts.x, keys.x), end, 0u), vec4u(), count == 0u));
}

@compute @workgroup_size(SORTERS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let index = params.first_workgroup + workgroup.x;
    let lists = params.sheet_count * params.cohort_count;
    if index < lists {
        sort_list(index / params.cohort_count, index % params.cohort_count, thread);
        return;
    }
    let copied = {{ thread_quads }}u * THREADS;
    let end = min((index - lists + 1u) * copied, params.sheets.x);
    for (var quad = (index - lists) * copied + thread; quad < end; quad += SORTERS) {
        store_quad(quad, schedule_quad(quad));
    }
}
