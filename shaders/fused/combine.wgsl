// Merges each record's partial results into one, by their peaks.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/result.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    // A thread takes several quads, for which it reads each part's softmax once.
    let threads = (quads_of(params.value_size) + {{ thread_quads - 1 }}u) / {{ thread_quads }}u;
    let record = thread_index(invocation) / threads;
    let first_quad = thread_index(invocation) - record * threads;
    if record >= params.records {
        return;
    }
    let row = row_of_record(record);
    let slope = slope_of(row);
    var softmax = empty_softmax();
{% for n in range(thread_quads) %}
    let quad{{ n }} = first_quad + {{ n }}u * threads;
    var values{{ n }} = vec4f();
{% endfor %}
    for (var part = 0u; part < params.parts; part++) {
        let partial = partial_at(part, record);
        let merged = merge(slope, softmax, load_softmax(partial));
        softmax = merged.softmax;
{% for n in range(thread_quads) %}
        values{{ n }} = values{{ n }} * merged.decay + load_values(partial, quad{{ n }}) * merged.weight;
{% endfor %}
    }
{% for n in range(thread_quads) %}
    store_result(params.merged_part, row, quad{{ n }}, values{{ n }}, softmax.sums.x);
{% endfor %}
    if first_quad == 0u {
        store_softmax(partial_at(params.merged_part, record), softmax);
    }
}
