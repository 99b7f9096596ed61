// Adds each row's own list of keys to one of its parts. Rows share none of them, so tiles would be empty.

{% include "band/rows.wgsl" %}
{% include "band/softmax.wgsl" %}
{% include "band/lists.wgsl" %}
{% set keys = range(keys_at_once) %}
{{ param("part: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let record = thread_index(invocation);
    if record >= params.records {
        return;
    }
    let row = row_of_record(record);
    let slope = slope_of(row);
    let map = key_map_of(row);
    let list = list_of(row);
    let partial = partial_at(params.part, record);
    var softmax = load_softmax(partial);
    var is_sound = true;

    for (var done = params.first_listed; done < list.end; done += {{ keys_at_once }}u) {
{% for c in keys %}
        let listed{{ c }} = listed_key(map, list, done + {{ c }}u);
        var product{{ c }} = 0.0;
{% endfor %}
        if !({% for c in keys %}{{ " | " if c else "" }}listed{{ c }}.source.is_present{% endfor %}) {
            continue;
        }
        for (var quad = 0u; quad < quads_of(head_size()); quad++) {
            let query = query_quad(row, quad);
{% for c in keys %}
            product{{ c }} += dot(query, key_quad(listed{{ c }}.source, quad));
{% endfor %}
        }

        var peak = softmax.peak;
{% for c in keys %}
        let score{{ c }} = listed_score(row, listed{{ c }}, product{{ c }});
        peak = higher(slope, score{{ c }}, peak);
{% endfor %}
        let decay = exp(lead(slope, softmax.peak, peak));
        softmax = Softmax(peak, softmax.sums * decay);
{% for c in keys %}
        let weight{{ c }} = exp(lead(slope, score{{ c }}, peak));
        softmax.sums += sums_of(row, listed{{ c }}.key.position, weight{{ c }});
        let factor{{ c }} = value_weight(row, listed{{ c }}.key.position, weight{{ c }});
{% endfor %}

        for (var quad = 0u; quad < quads_of(value_size()); quad++) {
            var values = load_values(partial, quad) * decay;
{% for c in keys %}
            values += factor{{ c }} * listed_value(listed{{ c }}, score{{ c }}, quad);
{% endfor %}
            is_sound &= all(are_finite(values));
            store_values(partial, quad, values);
        }
    }
    store_softmax(partial, softmax);
    if !is_sound {
        spoil_values(partial);
    }
}
