// Fills `prepared`, in two passes so that each binds few tensors. A thread takes one record.

{% include "band/rows.wgsl" %}
{% include "backward/prepared.wgsl" %}
{% include "runtime/multiply.wgsl" %}
{# The quads of a vector that one of `prepared` holds. #}
{% set held = range(2 if prepares_halves else 1) %}

fn stored({% for n in held %}quad{{ n }}: vec4f, {% endfor %}) -> Quad {
{% if prepares_halves %}
    return quad_of(vec4u(pack_f16(quad0.xy), pack_f16(quad0.zw), pack_f16(quad1.xy), pack_f16(quad1.zw)));
{% else %}
    return quad_of(bitcast<vec4u>(quad0));
{% endif %}
}
{% if pass == "queries" %}

fn prepare(row: Row) {
    for (var at = 0u; at < room_for(head_size()); at++) {
  {% for n in held %}
        let query{{ n }} = finite(query_quad(row, {{ held | length }}u * at + {{ n }}u));
  {% endfor %}
  {% for part in range(query_parts) %}
        prepared[query_at(row, {{ part }}u) + at] = stored({% for n in held %}{{ "finite_part(query" ~ n ~ ", " ~ part ~ "u)" if query_parts > 1 else "query" ~ n }}, {% endfor %});
  {% endfor %}
    }
}

fn finite_part(query: vec4f, part: u32) -> vec4f {
    return clamp(part_of(query, part), vec4f(-65504.0), vec4f(65504.0));
}
{% else %}
// The greatest distance of a pair, either way.
{{ param("farthest: f32") }}

// Where a slope accounts for a peak, this is the peak as a small value at a distance, so that
// distances are subtracted as integers, as they were in the forward pass.
fn peak_of(row: Row, peak: f32) -> Score {
  {% if slope_hooks %}
    let slope = slope_of(row);
    if (peak * slope < 0.0) & (abs(peak) < 2.0 * abs(slope) * params.farthest) {
        let distance = i32(min(-peak / slope, params.farthest));
        return Score(plus_slope(peak, slope, distance), distance);
    }
  {% endif %}
    return Score(peak, 0);
}

fn prepare(row: Row) {
    var mean = 0.0;
    var is_sound = true;
    for (var at = 0u; at < room_for(value_size()); at++) {
  {% for n in held %}
        let quad{{ n }} = {{ held | length }}u * at + {{ n }}u;
        let values{{ n }} = attended_quad(attended_at(row_index(row)), quad{{ n }}, value_size());
        let given{{ n }} = grad_output_quad(grad_output_at(row_index(row)), quad{{ n }}, value_size());
        is_sound &= all(are_finite(given{{ n }}));
        mean = add_dot(mean, finite(given{{ n }}), values{{ n }});
  {% endfor %}
        prepared[output_gradient_at(row) + at] = stored({% for n in held %}finite(given{{ n }}), {% endfor %});
    }
  {% if "grad_lse" in binding %}
    mean -= grad_lse_scalar(grad_lse_at(vec4u(0u, row.item, row.head, row.index)));
  {% endif %}
    let totals = statistics_quad(statistics_at(row_index(row)), 0u, 2u);
    let is_empty = is_zero(totals.y) | ((present_rows(row.item, row.index).x & 1u) == 0u);
    let peak = peak_of(row, totals.x);
    let factor = nan_if(!is_sound | !all(are_finite(totals)), 1.0 / totals.y);
    let bits = bitcast<vec3u>(vec3f(peak.value, select(factor, 0.0, is_empty), mean));
    prepared[saved_at(row)] = quad_of(vec4u(bits.x, bitcast<u32>(peak.distance), bits.yz));
}
{% endif %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    if thread_index(invocation) < params.records {
        prepare(row_of_record(thread_index(invocation)));
    }
}
