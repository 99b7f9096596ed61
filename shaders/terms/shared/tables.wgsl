// The one binding in which all terms keep their tables, and copies of their small inputs.

{% if writes_words %}
// Threads may not write to different components of one vector.
@group(0) @binding({{ binding.tables }}) var<storage, read_write> tables: array<u32>;

fn table_word(at: u32) -> u32 {
    return tables[at];
}
{% else %}
@group(0) @binding({{ binding.tables }})
var<storage, {{ "read_write" if writable.tables else "read" }}> tables: array<vec4u>;

fn table_word(at: u32) -> u32 {
    return tables[at / 4u][at % 4u];
}
{% endif %}

fn table_number(at: u32) -> f32 {
    return bitcast<f32>(table_word(at));
}

// The first word of a head's line in the copy of a small input.
fn small_line(area: u32, head: u32, columns: u32) -> u32 {
    return area + (head - params.first_head) * 4u * quads_of(columns);
}

// Tables by distance have a cell for each of these distances, and stay constant beyond them.
{{ param("lowest: i32") }}
{{ param("highest: i32") }}
{{ param("distance_tables: u32") }}
{{ param("table_stride: u32") }}
// Each record's gradients of what it looked up.
{{ param("gradient_tables: u32") }}

fn table_width() -> u32 {
    return u32(params.highest - params.lowest) + 1u;
}

fn distance_cell(table: u32, distance: i32) -> u32 {
    return table * params.table_stride + u32(clamp(distance, params.lowest, params.highest) - params.lowest);
}

// Whether a distance has a table's first cell, or else its last. Many keys share each of those.
fn ends_at(distance: i32) -> vec2<bool> {
    let is_lowest = distance <= params.lowest;
    return vec2(is_lowest, (distance >= params.highest) & !is_lowest);
}

// For tables of each record that start as zeros. What belongs to their ends is tallied instead.
fn keep_by_distance(area: u32, row: Row, key: Key, number: f32) {
    let distance = distance_of(row, key.position);
    if !any(ends_at(distance)) & !is_zero(number) {
        tables[area + distance_cell(row.record, distance)] = bitcast<u32>(number);
    }
}

// The slots from the first to the last that any of the band's rows sees.
{{ param("first_seen_slot: u32") }}
{{ param("seen_slots: u32") }}

// In tables with a line of those slots for each record.
fn pair_cell(record: u32, slot: u32) -> u32 {
    return record * params.seen_slots + slot - params.first_seen_slot;
}

fn keep_by_pair(area: u32, row: Row, key: Key, number: f32) {
    if !is_zero(number) {
        tables[area + pair_cell(row.record, key.slot)] = bitcast<u32>(number);
    }
}
