// The rows of a band, and its schedule. The host's side is in `src/schedule/words.rs`.
//
// Items, heads, rows and slots are those of the whole call, however it was split. Tensors are bound
// so that those indices find them.

{% include "band/defaults.wgsl" %}
{% include "runtime/tensors.wgsl" %}
{{ param("head_size: u32") }}
{{ param("value_size: u32") }}
// The heads that read one key head.
{{ param("group: u32") }}
// The band's part of the call.
{{ param("first_item: u32") }}
{{ param("first_head: u32") }}
{{ param("heads: u32") }}
{{ param("first_row: u32") }}
{{ param("rows: u32") }}
{{ param("entries: u32") }}
// The neighbouring entries that are the heads of one row. The schedule holds the first.
{{ param("entries_a_row: u32") }}
// The heads, or 0 where the items' rows are packed.
{{ param("item_planes: u32") }}
{{ param("records: u32") }}
{{ param("head_repeats: u32") }}
{% for vector, known, span in [("head", known_head_size, head_span), ("value", known_value_size, value_span)] %}

fn {{ vector }}_size() -> u32 {
    return {{ known ~ "u" if known else "params." ~ vector ~ "_size" }};
}

// The size, for loads.
fn {{ vector }}_bound() -> u32 {
    return {{ "UNBOUNDED" if known and span and known % (4 * span) == 0 else vector ~ "_size()" }};
}
{% endfor %}

@group(0) @binding({{ binding.schedule }}) var<storage, {{ "read_write" if writable.schedule else "read" }}> schedule: array<Quad>;

fn schedule_quad(at: u32) -> vec4u {
    return words_of(schedule[at]);
}

fn schedule_word(at: u32) -> u32 {
{% if has_long_words %}
    return u32(schedule[at / 4u][at / 2u % 2u] >> (at % 2u * 32u));
{% else %}
    return schedule[at / 4u][at % 4u];
{% endif %}
}

struct Row {
    item: u32,
    head: u32,
    index: u32,
    // The low bits. Differences of such positions are exact.
    position: u32,
    record: u32,
}

// Items and key heads that see the same keys share entries.
fn row_of(entry: u32, repeat: u32) -> Row {
    let first = entry / params.entries_a_row;
    let stored = schedule_quad(first);
    let item = repeat / params.head_repeats;
    // It counts from the band's first.
    let head = stored.y + (repeat - item * params.head_repeats) * params.group + entry - first * params.entries_a_row;
{% if is_backward %}
    // Records are numbered over the region, so that a table of them is a tensor like `q`.
    let plane = (stored.x + item - params.first_item) * params.item_planes + head;
    let record = plane * params.rows + stored.z - params.first_row;
{% else %}
    let record = repeat * params.entries + entry;
{% endif %}
    return Row(stored.x + item, params.first_head + head, stored.z, stored.w, record);
}

// Where the device has written a dispatch's tasks, they lie in a sheet for each repeat that has other
// lists: the quad of the first, those to the next item's and the next key head's, and the sheets of an
// item. Otherwise all are 0.
{{ param("sheets: vec4u") }}

fn sheet_of(repeat: u32) -> u32 {
    let item = repeat / params.head_repeats;
    return dot(params.sheets.xyz, vec3u(1u, item, repeat - item * params.head_repeats));
}

fn row_of_record(record: u32) -> Row {
    let repeat = record / params.entries;
    return row_of(record - repeat * params.entries, repeat);
}

// The index of a row's first element in tensors shaped like `q`.
fn row_index(row: Row) -> vec4u {
    return vec4u(row.item, row.head, row.index, 0u);
}

fn distance_of(row: Row, key_position: u32) -> i32 {
    return bitcast<i32>(key_position - row.position);
}

{% include "band/key_map.wgsl" %}
{% include "band/score.wgsl" %}
{% include "terms/shared/hooks.wgsl" %}
