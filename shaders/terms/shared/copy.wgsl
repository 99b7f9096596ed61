// Copies a small input, with a line for each head, into the tables.

{% include "band/rows.wgsl" %}
{{ param("area: u32") }}
{{ param("columns: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let index = thread_index(invocation);
    let quads = quads_of(params.columns);
    if index < params.heads * quads {
        let line = small_at(vec4u(0u, 0u, params.first_head + index / quads, 0u));
        tables[params.area / 4u + index] = bitcast<vec4u>(small_quad(line, index % quads, params.columns));
    }
}
