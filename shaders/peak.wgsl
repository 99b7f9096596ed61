// Nothing but multiply-adds, in chains that do not wait for each other, to find a device's peak.

{% include "common/tensors.wgsl" %}

// The compiler must not know these, or it could fold the chains away.
struct Params {
    factor: f32,
    addend: f32,
    rounds: u32,
}

@group(0) @binding({{ binding.sink }}) var<storage, read_write> sink: f32;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let factor = vec4f(params.factor);
    let addend = vec4f(params.addend);
{% for n in range(quads) %}
    var chains{{ n }} = f32(thread_index(invocation)) + vec4f(0.0, 0.25, 0.5, 0.75) + {{ n }}.0;
{% endfor %}
    for (var done = 0u; done < params.rounds; done++) {
{% for _ in range(steps) %}
  {% for n in range(quads) %}
        chains{{ n }} = fma(chains{{ n }}, factor, addend);
  {% endfor %}
{% endfor %}
    }
    var total = vec4f();
{% for n in range(quads) %}
    total += chains{{ n }};
{% endfor %}
    // Never true, but it keeps the results alive.
    if dot(total, total) == params.factor {
        sink = total.x;
    }
}
