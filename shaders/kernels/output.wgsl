// Writes each record's average of values.

{% include "band/rows.wgsl" %}
{% include "band/totals.wgsl" %}
// The threads that share one record's quads.
{{ param("record_threads: u32") }}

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
        store_output(row, quad, load_values(partial, quad), factor);
        quad += params.record_threads;
        if 4u * quad >= value_size() { break; }
    }
}
