// For `selection/steps.wgsl`: a tile of a cluster's keys, which walks the cohorts that mention it.
// Its positions are the words at which those have their entries.

{% include "selection/clusters.wgsl" %}
{{ param("tile_keys: u32") }}

struct Tile {
    first_key: u32,
    first_of_cluster: u32,
    // An entry that has its item and key head, and what turns its positions into slots.
    entry: u32,
    origin: u32,
}

fn errand_of(sheet: u32, task: u32) -> Errand {
    let members = 4u * (sheet_of(repeat_of(sheet)) + params.key_areas.x + task * (1u + quads_of(TILE_ROWS)) + 1u);
    if task >= atomicLoad(&counts[counts_at(sheet) + 1u]) {
        return Errand(0u, vec2u(), 0u, members, 0u, task, 0u, 1u, Tile(0u, 0u, 0u, 0u));
    }
    let note = load_quad(note_at(sheet, task));
    let tasks = tasks_a_tile(note.w);
    let cohort = selection[note.z] >> BLOCK_BITS;
    let entry = first_entry_of(cohort);
    let map = key_map_of(row_of(entry, repeat_of(sheet)));
    let cluster_keys = params.cluster_blocks * params.block_keys;
    let first_of_cluster = (params.first_cluster + note.x - cohort_of(cohort).cluster_origin) * cluster_keys;
    let first = note.y / tasks * params.tile_keys;
    let keys = held_within(map, first_of_cluster + vec2u(first, min(first + params.tile_keys, cluster_keys)));
    let walked = vec2u(0u, select(note.w * params.cohort_entries, 0u, keys.x == keys.y));
    let number = note.y % tasks;
    let tile = Tile(keys.x, first_of_cluster, entry, map.origin);
    return Errand(note.z, walked, number * params.task_steps, members, keys.y - keys.x, task, number, tasks, tile);
}

// Spare lines repeat the first, so that every load is valid.
fn write_members(errand: Errand) {
    let first_slot = errand.tile.first_key - errand.tile.origin;
    store_quad(errand.members / 4u - 1u, vec4u(first_slot, first_slot + max(errand.lines, 1u) - 1u, errand.tile.entry, 0u));
    for (var line = 0u; line < TILE_ROWS; line++) {
        selection[errand.members + line] = errand.tile.first_key + select(0u, line, line < errand.lines);
    }
}

fn mention_at(errand: Errand, index: u32) -> u32 {
    return selection[errand.list + index / params.cohort_entries];
}

fn position_at(errand: Errand, index: u32) -> u32 {
    return params.cohort_members + (mention_at(errand, index) >> BLOCK_BITS) * params.cohort_entries + index % params.cohort_entries;
}

fn is_whole(errand: Errand, step: Step) -> bool {
    let all_blocks = (1u << params.cluster_blocks) - 1u;
    var sees_all = true;
    let first = step.start - step.start % params.cohort_entries;
    for (var index = first; sees_all & (index < step.start + step.count); index += params.cohort_entries) {
        let mention = mention_at(errand, index);
        let cohort = cohort_of(mention >> BLOCK_BITS);
        sees_all = ((mention & all_blocks) == all_blocks) & (cohort.entries == params.cohort_entries)
            & (errand.tile.first_key >= cohort.whole.x) & (errand.tile.first_key + errand.lines <= cohort.whole.y);
    }
    return sees_all;
}

// A bit for each of some entries of the step, set if it sees one of the tile's keys.
fn seen_by(errand: Errand, step: Step, line: u32, others: vec2u) -> u32 {
    let key = errand.tile.first_key + line;
    let block = 1u << ((key - errand.tile.first_of_cluster) / params.block_keys);
    var bits = 0u;
    for (var other = others.x; other < others.y; other++) {
        let mention = mention_at(errand, step.start + other);
        if (mention & block) != 0u {
            let is_real = (step.start + other) % params.cohort_entries < cohort_of(mention >> BLOCK_BITS).entries;
            let keys = open_keys_of(schedule_word(position_in(errand, step, other)));
            bits |= u32(is_real & is_open(keys, key)) << (other - others.x);
        }
    }
    return bits;
}
