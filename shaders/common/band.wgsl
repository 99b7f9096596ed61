// The rows of a band and their schedule. The host's side is in `src/plan/words.rs`.

struct Params {
    entries: u32,
    records: u32,
    head_repeats: u32,
    // The heads of the band that read one key head.
    group: u32,
    heads: u32,
    keys: u32,
    head_size: u32,
    value_size: u32,
    scale: f32,
    softcap: f32,
    // Position terms are stored for these distances, and stay constant beyond them.
    lowest: i32,
    highest: i32,
    term_stride: u32,
    first_term: u32,
    to_scores: u32,
    constants: u32,
    // T5's buckets for each direction, and the first one for later keys (0 if one-way).
    buckets: u32,
    later_buckets: u32,
    parts: u32,
    merged_part: u32,
    // The threads that share one record's quads.
    record_threads: u32,
    // The key slots that are bound.
    first_slot: u32,
    slots: u32,
    // The part of the schedule that the dispatch works through.
    table: u32,
    table_length: u32,
    key_lists: u32,
    // The part of each key list, or of the distances, that the dispatch takes.
    skip: u32,
    take: u32,
    // Whether the dispatch has its rows' whole results, which then go straight to the output.
    writes_output: u32,
}

{% include "common/tensors.wgsl" %}

@group(0) @binding({{ binding.schedule }}) var<storage, read> schedule: array<Quad>;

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
    position: u32,
    record: u32,
}

// Items and key heads that see the same keys share entries.
fn row_of(entry: u32, repeat: u32) -> Row {
    let stored = schedule_quad(entry);
    let item = repeat / params.head_repeats;
    let head = (repeat - item * params.head_repeats) * params.group;
    return Row(stored.x + item, stored.y + head, stored.z, stored.w, repeat * params.entries + entry);
}

fn row_of_record(record: u32) -> Row {
    let repeat = record / params.entries;
    return row_of(record - repeat * params.entries, repeat);
}

// The index of a row's first element in tensors shaped like `q`.
fn row_index(row: Row) -> vec4u {
    return vec4u(row.item, row.head, row.index, 0u);
}

// The index of the first element of a row's key head in tensors shaped like `k`.
fn key_head_index(row: Row) -> vec4u {
    return vec4u(row.item, row.head / params.group, 0u, 0u);
}
