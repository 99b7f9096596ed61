// Adds a hash of some words of the tables to the fingerprint. Sums of integers do not depend on order.

{% include "runtime/tensors.wgsl" %}
{% include "runtime/scramble.wgsl" %}
{{ param("fingerprint: u32") }}
{{ param("first_word: u32") }}
{{ param("end_word: u32") }}
{{ param("threads: u32") }}

@group(0) @binding({{ binding.tables }}) var<storage, read_write> tables: array<atomic<u32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    var sums = vec2u();
    for (var at = params.first_word + thread_index(invocation); at < params.end_word; at += params.threads) {
        sums += absorbed(absorbed(vec2u(0x9e3779b9u, 0x7f4a7c15u), at), atomicLoad(&tables[at]));
    }
    atomicAdd(&tables[params.fingerprint], sums.x);
    atomicAdd(&tables[params.fingerprint + 1u], sums.y);
}
