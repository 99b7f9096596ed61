// The sums that tasks leave: a line for each row or key of a task's tile.
//
// A line has the sums of the head's size, if they are wanted. Then come the sums of the value's size
// for a key, or a quad of tallies for a row.

{{ param("task_lines: u32") }}
{{ param("line_quads: u32") }}
// Where the second part of a line starts.
{{ param("later_quad: u32") }}

@group(0) @binding({{ binding.state }}) var<storage, read_write> state: array<Quad>;

fn line_at(task_index: u32, line: u32) -> u32 {
    return (task_index * params.task_lines + line) * params.line_quads;
}

fn load_sums(at: u32) -> vec4f {
    return bitcast<vec4f>(words_of(state[at]));
}

fn store_sums(first: u32, quad: u32, size: u32, sums: vec4f) {
    if 4u * quad < size {
        state[first + quad] = quad_of(bitcast<vec4u>(sums));
    }
}
