// Writes one number for each pair: its content score, its position score or its weight.

{% include "band/rows.wgsl" %}
{% include "band/totals.wgsl" %}
{% include "staged/pairs.wgsl" %}

fn exported(row: Row, slot: u32) -> f32 {
{% if pass == "weights" %}
    let factor = load_totals(row).factor;
    return select(scores[pair_at(row, slot)] * factor, 0.0, is_zero(factor) | !is_seen(row, slot));
{% elif pass == "content" %}
    return params.scale * scores[pair_at(row, slot)];
{% else %}
    let score = score_of(pair_of(row, Key(slot, position_of(key_map_of(row), slot), 0.0)), 0.0);
    return lead(slope_of(row), score, Score(0.0, 0));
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
