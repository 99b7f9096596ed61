// The sums that tasks leave: a line for each row or key of a task's tile.
//
// A line has the sums of the head's size, if they are wanted. Then come the sums of the value's size
// for a key, or a quad of tallies for a row.

// The tasks of each repeat that leave sums.
{{ param("parts: u32") }}
{{ param("task_lines: u32") }}
{{ param("line_quads: u32") }}
// Where the second part of a line starts.
{{ param("later_quad: u32") }}

@group(0) @binding({{ binding.state }}) var<storage, read_write> state: array<Quad>;

fn line_at(repeat: u32, part: u32, line: u32) -> u32 {
    return ((repeat * params.parts + part) * params.task_lines + line) * params.line_quads;
}

// Where a line's row or key lies in tensors like `q` or `k`. A tile's are listed at `members`.
fn line_index(members: u32, line: u32, repeat: u32) -> vec4u {
{% if by_keys %}
    let map = key_map_of(row_of(schedule_word(members - 2u), repeat));
    return source_of(map, slot_of(map, schedule_word(members + line)), true).index;
{% else %}
    return row_index(row_of(schedule_word(members + line), repeat));
{% endif %}
}

fn load_sums(at: u32) -> vec4f {
    return bitcast<vec4f>(words_of(state[at]));
}

fn store_sums(first: u32, quad: u32, size: u32, sums: vec4f) {
    if 4u * quad < size {
        state[first + quad] = quad_of(bitcast<vec4u>(sums));
    }
}
