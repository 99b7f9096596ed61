// Finds out whether a workgroup of eight threads can shuffle as the software kernels expect.

{% include "runtime/tensors.wgsl" %}

@group(0) @binding({{ binding.verdicts }}) var<storage, read_write> verdicts: array<u32>;

@compute @workgroup_size(8)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_invocation_id) lane: u32) {
    let own = vec4f(f32(params.first_workgroup + thread)) + vec4f(0.0, 8.0, 16.0, 24.0);
    var is_right = lane == thread;
{% for other in range(8) %}
    is_right &= all(subgroupShuffle(own, {{ other }}u) == own - f32(thread) + {{ other }}.0);
{% endfor %}
    verdicts[thread] = u32(is_right);
}
