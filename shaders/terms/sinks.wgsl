// Attention sinks: `exp(sinks[h])` joins the softmax's denominator.

{{ param("sinks: u32") }}
// Of the calls on ranges of the keys, only one does.
{{ param("counts_sinks: u32") }}

fn sinks_sink(row: Row) -> f32 {
    return select(HIDDEN, table_number(small_line(params.sinks, row.head, 1u)), params.counts_sinks != 0u);
}
{% if pass == "gradients" %}

{% include "backward/prepared.wgsl" %}
// A number for each record.
{{ param("sink_gradients: u32") }}

// A sink is a key whose value is 0.
@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    if thread_index(invocation) < params.records {
        let row = row_of_record(thread_index(invocation));
        let totals = statistics_quad(statistics_at(row_index(row)), 0u, 2u);
        let saved = load_saved(row);
        let gradient = -exp(sinks_sink(row) - totals.x) / totals.y * saved.mean;
        // A row whose sink is all of its softmax sees no key, and so is never spoiled.
        let is_alone = all(bitcast<vec2u>(totals.xy) == bitcast<vec2u>(vec2f(sinks_sink(row), 1.0)));
        let share = nan_if(!is_finite(saved.factor) & !is_alone, select(gradient, 0.0, is_zero(totals.y)));
        tables[params.sink_gradients + row.record] = bitcast<u32>(share);
    }
}
{% endif %}
