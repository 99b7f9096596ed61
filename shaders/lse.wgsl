// Writes the log of each record's softmax denominator.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/totals.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation);
    if record < params.records {
        let row = row_of_record(record);
        lse_store(lse_at(vec4u(0u, row.item, row.head, row.index)), load_totals(row).lse);
    }
}
