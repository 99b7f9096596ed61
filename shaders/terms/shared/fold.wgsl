// A pass that sums the gradients of pairs into the cells of a table for each record, or for each
// key. The term has `fn <term>_cell(query: u32, key: u32) -> u32`, of two positions.

{{ param("pairs: u32") }}
{{ param("folded: u32") }}
{{ param("cells: u32") }}
{{ param("lines: u32") }}
// The slots that the dispatch takes, or the rows.
{{ param("first_other: u32") }}
{{ param("end_other: u32") }}

fn add_to_cell(line: u32, cell: u32, sum: f32) {
    if !is_zero(sum) {
        let at = params.folded + line * params.cells + cell;
        tables[at] = bitcast<u32>(table_number(at) + sum);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    if thread_index(invocation) >= params.lines {
        return;
    }
{% if by_keys %}
    let line = thread_index(invocation);
    let plane = line / params.seen_slots;
    let slot = params.first_seen_slot + line % params.seen_slots;
    let map = key_map_of(Row(params.first_item + plane / params.heads, 0u, 0u, 0u, 0u));
{% else %}
    let row = row_of_record(thread_index(invocation));
    let line = row.record;
    let map = key_map_of(row);
{% endif %}
    // Neighbours often share a cell, and are then summed before they are stored.
    var cell = 0u;
    var sum = 0.0;
    for (var other = params.first_other; other < params.end_other; other++) {
{% if by_keys %}
        let at = pair_cell(plane * params.rows + other - params.first_row, slot);
        let next = {{ terms[0] }}_cell(map.first_position + other, position_of(map, slot));
{% else %}
        let at = pair_cell(line, other);
        let next = {{ terms[0] }}_cell(row.position, position_of(map, other));
{% endif %}
        if next != cell {
            add_to_cell(line, cell, sum);
            cell = next;
            sum = 0.0;
        }
        sum += table_number(params.pairs + at);
    }
    add_to_cell(line, cell, sum);
}
