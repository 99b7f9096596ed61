// What the passes of a selected part share. The host's side is in `src/schedule/selection/`.
//
// `selection` starts with a copy of the schedule, and kernels take it for that. Then come the sheets.
// Each has every cohort's sorted list, and the tasks of one dispatch.

{% include "band/rows.wgsl" %}
{{ param("sheet_count: u32") }}
{{ param("block_keys: u32") }}
// The quad of the cohorts, and the word at which each has `cohort_entries` entries.
{{ param("cohorts: u32") }}
{{ param("cohort_count: u32") }}
{{ param("cohort_members: u32") }}
{{ param("cohort_entries: u32") }}
{{ param("list_quads: u32") }}

@group(0) @binding({{ binding.selection }}) var<storage, read_write> selection: array<u32>;

fn load_quad(quad: u32) -> vec4u {
    return vec4u({% for n in range(4) %}selection[4u * quad + {{ n }}u], {% endfor %});
}

fn store_quad(quad: u32, words: vec4u) {
{% for n in range(4) %}
    selection[4u * quad + {{ n }}u] = words[{{ n }}];
{% endfor %}
}

// The first of the repeats that share a sheet.
fn repeat_of(sheet: u32) -> u32 {
    return sheet / params.sheets.w * params.head_repeats + sheet % params.sheets.w;
}

// The entries of one item and key head that share a list. Ranges of keys have a start and an end.
struct Cohort {
    // Around all keys that are open to any of them.
    open: vec2u,
    // Open to all of them.
    whole: vec2u,
    entries: u32,
    // What numbers the clusters of its plane's keys among those of the band.
    cluster_origin: u32,
}

fn cohort_of(cohort: u32) -> Cohort {
    let keys = schedule_quad(params.cohorts + 2u * cohort);
    let rest = schedule_quad(params.cohorts + 2u * cohort + 1u);
    return Cohort(keys.xy, keys.zw, rest.x, rest.y);
}

fn first_entry_of(cohort: u32) -> u32 {
    return schedule_word(params.cohort_members + cohort * params.cohort_entries);
}

// The quad before a cohort's sorted list. It has the number of entries, and where the keys that count
// start and end among all that those name.
fn list_at(sheet: u32, cohort: u32) -> u32 {
    return sheet_of(repeat_of(sheet)) + cohort * params.list_quads;
}

// Those of some keys that an item has, and that are bound. No ring has wrapped here.
fn held_within(map: KeyMap, keys: vec2u) -> vec2u {
    let slots = vec2u(params.first_slot, min(params.end_slot, map.held));
    let held = vec2u(max(bitcast<vec2i>(slots + map.origin), vec2i()));
    let end = min(keys.y, held.y);
    return vec2u(min(max(keys.x, held.x), end), end);
}

fn divide_up(number: u32, divisor: u32) -> u32 {
    return (number + divisor - 1u) / divisor;
}
