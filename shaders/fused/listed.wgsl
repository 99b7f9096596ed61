// Adds each row's own list of keys to its result. Rows share none of them, so tiles would be empty.

{% include "common/band.wgsl" %}
{% include "common/softmax.wgsl" %}
{% include "common/score.wgsl" %}
{% include "common/query.wgsl" %}
{% set keys = range(step_keys) %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation);
    if record >= params.records {
        return;
    }
    let row = row_of_record(record);
    let key_head = key_head_index(row);
    let slope = slope_of(row);
    let list = params.table + 2u * (record % params.entries);
    let first_key = schedule_word(list);
    let end = min(schedule_word(list + 1u), params.skip + params.take);
    let partial = partial_at(params.merged_part, record);
    var softmax = load_softmax(partial);

    var done = params.skip;
    if done >= end {
        return;
    }
    loop {
{% for c in keys %}
        let position{{ c }} = schedule_word(first_key + min(done + {{ c }}u, end - 1u));
        // Keys outside the bound slots belong to another dispatch.
        let slot{{ c }} = position{{ c }} - params.first_slot;
        let key{{ c }} = Key(min(slot{{ c }}, params.slots - 1u), position{{ c }}, 0.0);
        let is_visible{{ c }} = (done + {{ c }}u < end) & (slot{{ c }} < params.slots) & is_present(row.item, key{{ c }}.slot);
        let index{{ c }} = vec4u(key_head.xy, key{{ c }}.slot, 0u);
        var product{{ c }} = 0.0;
{% endfor %}
        var quad = 0u;
        loop {
            let query = query_quad(row, quad);
{% for c in keys %}
            product{{ c }} += dot(query, k_quad(k_at(index{{ c }}), quad, params.head_size));
{% endfor %}
            quad++;
            if 4u * quad >= params.head_size { break; }
        }

        var peak = softmax.peak;
{% for c in keys %}
        let term{{ c }} = position_term(row, distance_of(row, position{{ c }}));
        let score{{ c }} = score_of(row, key{{ c }}, product{{ c }}, term{{ c }}, is_visible{{ c }});
        keep_score(row, score{{ c }});
        peak = higher(slope, score{{ c }}, peak);
{% endfor %}
        let decay = exp(lead(slope, softmax.peak, peak));
        softmax = Softmax(peak, softmax.sums * decay);
{% for c in keys %}
        let weight{{ c }} = exp(lead(slope, score{{ c }}, peak));
        softmax.sums += sums_of(weight{{ c }}, score{{ c }});
{% endfor %}

        quad = 0u;
        loop {
            var values = load_values(partial, quad) * decay;
{% for c in keys %}
            values += weight{{ c }} * v_quad(v_at(index{{ c }}), quad, select(0u, params.value_size, is_visible{{ c }}));
{% endfor %}
            store_values(partial, quad, values);
            quad++;
            if 4u * quad >= params.value_size { break; }
        }
        done += {{ step_keys }}u;
        if done >= end { break; }
    }
    store_softmax(partial, softmax);
}
