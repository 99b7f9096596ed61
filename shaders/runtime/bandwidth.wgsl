// Nothing but loads, to find how fast a device's memory is. Neighbouring threads read neighbouring
// quads, and each has several loads under way.

{% include "runtime/tensors.wgsl" %}

@group(0) @binding({{ binding.source }}) var<storage, read> source: array<vec4u>;
@group(0) @binding({{ binding.sink }}) var<storage, read_write> sink: u32;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let thread = thread_index(invocation);
    let first = thread / THREADS * THREADS * {{ thread_quads }}u + thread % THREADS;
    var bits = vec4u();
{% for n in range(thread_quads) %}
    bits |= source[first + {{ n }}u * THREADS];
{% endfor %}
    // Never true, but it keeps the loads alive.
    if (bits.x | bits.y | bits.z | bits.w) == 0u {
        sink = thread;
    }
}
