// Sets every word of some quads.

{% include "runtime/tensors.wgsl" %}
{{ param("first_quad: u32") }}
{{ param("end_quad: u32") }}
{{ param("word: u32") }}

@group(0) @binding({{ binding.filled }}) var<storage, read_write> filled: array<vec4u>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let quad = params.first_quad + thread_index(invocation);
    if quad < params.end_quad {
        filled[quad] = vec4u(params.word);
    }
}
