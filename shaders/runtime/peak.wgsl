// Nothing but multiply-adds, to find a device's peak. Each chain feeds another, because a compiler
// would lay independent chains end to end, and every link would then wait for the one before.

{% include "runtime/tensors.wgsl" %}
// A uniform, so that the compiler can fold nothing.
{{ param("factor: f32") }}

@group(0) @binding({{ binding.sink }}) var<storage, read_write> sink: f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let factor = vec4f(params.factor);
{% for n in range(thread_quads) %}
    var chains{{ n }} = f32(thread_index(invocation)) + vec4f(0.25, 0.5, 0.75, 1.0) + {{ n }}.0;
{% endfor %}
    for (var done = 0u; done < {{ rounds }}u; done++) {
{% for _ in range(links) %}
  {% for n in range(thread_quads) %}
        chains{{ n }} = fma(chains{{ n }}, factor, chains{{ (n + 1) % thread_quads }}.yzwx);
  {% endfor %}
{% endfor %}
    }
    var total = vec4f();
{% for n in range(thread_quads) %}
    total += chains{{ n }};
{% endfor %}
    // Never true, but it keeps the results alive.
    if dot(total, total) == 0.5 {
        sink = total.x;
    }
}
