// Writes the log of each record's softmax denominator.

{% include "band/rows.wgsl" %}
{% include "band/totals.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation);
    if record < params.records {
        let row = row_of_record(record);
        let totals = load_totals(row);
        let log_sum = select(log(totals.sum), 0.0, totals.sum == 0.0);
        lse_store(lse_at(vec4u(0u, row.item, row.head, row.index)), totals.peak + log_sum);
    }
}
