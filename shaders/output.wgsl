// Writes each record's average of values.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/totals.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation) / params.record_threads;
    if record >= params.records {
        return;
    }
    let row = row_of_record(record);
    let factor = load_totals(row).factor;
    let partial = partial_at(params.merged_part, record);
    var quad = thread_index(invocation) - record * params.record_threads;
    loop {
        // A padded query may have left NaN.
        let average = select(load_values(partial, quad) * factor, vec4f(), factor == 0.0);
        output_store_quad(output_at(row_index(row)), quad, params.value_size, average);
        quad += params.record_threads;
        if 4u * quad >= params.value_size { break; }
    }
}
