// Merges each record's partial results by their peaks, some parts into one. The merged ones follow
// the parts that they come from.

{% include "band/rows.wgsl" %}
{% include "band/totals.wgsl" %}
{% set quads = range(thread_quads) %}
{{ param("first_part: u32") }}
{{ param("parts: u32") }}
// The parts that become one.
{{ param("merged_parts: u32") }}
// The word at which each entry has the number of its parts, or 0 if all have every part.
{{ param("part_counts: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    // A thread takes several quads, for which it reads each part's softmax once.
    let threads = (quads_of(value_size()) + {{ thread_quads - 1 }}u) / {{ thread_quads }}u;
    let result = thread_index(invocation) / threads;
    let first_quad = thread_index(invocation) - result * threads;
    let group = result / params.records;
    let own_parts = schedule_word(params.part_counts + result % params.entries);
    let end = min((group + 1u) * params.merged_parts, select(own_parts, params.parts, params.part_counts == 0u));
    if group * params.merged_parts >= params.parts {
        return;
    }
    let row = row_of_record(result - group * params.records);
    let slope = slope_of(row);
    var softmax = empty_softmax();
{% for n in quads %}
    let quad{{ n }} = first_quad + {{ n }}u * threads;
    var values{{ n }} = vec4f();
{% endfor %}
    for (var part = group * params.merged_parts; part < end; part += {{ parts_at_once }}u) {
{% for p in range(parts_at_once) %}
        let partial{{ p }} = partial_at(params.first_part + min(part + {{ p }}u, end - 1u), row.record);
        let softmax{{ p }} = load_softmax(partial{{ p }});
  {% for n in quads %}
        let values{{ p }}_{{ n }} = load_values(partial{{ p }}, quad{{ n }});
  {% endfor %}
{% endfor %}
{% for p in range(parts_at_once) %}
        if part + {{ p }}u < end {
            let merged = merge(slope, softmax, softmax{{ p }});
            softmax = merged.softmax;
  {% for n in quads %}
            values{{ n }} = values{{ n }} * merged.decay + values{{ p }}_{{ n }} * merged.weight;
  {% endfor %}
        }
{% endfor %}
    }
    let merged_part = params.first_part + params.parts + group;
    let factor = totals_of(row, softmax).factor;
{% for n in quads %}
    store_result(merged_part, row, quad{{ n }}, values{{ n }}, factor);
{% endfor %}
    if first_quad == 0u {
        store_softmax(partial_at(merged_part, row.record), softmax);
    }
}
