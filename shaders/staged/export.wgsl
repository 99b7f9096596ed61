// Writes one number for each pair: its content score, its position score or its weight.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/totals.wgsl" %}
{% include "common/matrix.wgsl" %}
{% if has_terms %}
{% include "common/terms.wgsl" %}
{% endif %}

fn exported(row: Row, slot: u32) -> f32 {
{% if quantity == "weights" %}
    let factor = load_totals(row).factor;
    return select(scores[pair_at(row, slot)] * factor, 0.0, factor == 0.0);
{% elif quantity == "content" %}
    return params.scale * scores[pair_at(row, slot)];
{% else %}
    let distance = bitcast<i32>(key_position(staged_row(row), slot) - row.position);
  {% if has_terms %}
    return {{ "" if scheme == "t5" else "params.scale * " }}term_of(table_of(row), distance);
  {% else %}
    return lead(slope_of(row), Score(0.0, distance), Score(0.0, 0));
  {% endif %}
{% endif %}
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation) / params.keys;
    let slot = thread_index(invocation) - record * params.keys;
    if record < params.records {
        let row = row_of_record(record);
        pairs_store(pairs_at(vec4u(row.item, row.head, row.index, slot)), exported(row, slot));
    }
}
