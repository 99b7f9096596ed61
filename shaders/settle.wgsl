// Applies sinks and the query mask, and replaces each record's softmax by its totals.
//
// The shaders that write outputs then bind no input, so both may share one buffer.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/totals.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation);
    if record >= params.records {
        return;
    }
    let row = row_of_record(record);
    let partial = partial_at(params.merged_part, record);
    var softmax = load_softmax(partial);
{% if "query_mask" in binding %}
    if query_mask_scalar(query_mask_at(vec4u(0u, 0u, row.item, row.index))) == 0.0 {
        softmax = empty_softmax();
    }
{% endif %}
    var totals = totals_of(row, softmax);
{% if "sinks" in binding %}
    let sink = max(sinks_scalar(sinks_at(vec4u(0u, 0u, 0u, row.head))), HIDDEN);
    if totals.factor != 0.0 {
        // From here on the keys' share is nothing, and soon after `exp` overflows.
        let sink_lead = min(sink - peak_score(row, softmax), 80.0);
        totals.factor = 1.0 / (softmax.sums.x + exp(sink_lead));
    }
    totals.lse = max(totals.lse, sink) + log(1.0 + exp(-abs(totals.lse - sink)));
{% endif %}
    state[partial + quads_of(params.value_size)] = quad_of(bitcast<vec4u>(vec4f(totals.factor, totals.lse, 0.0, 0.0)));
}
