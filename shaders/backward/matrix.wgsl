// The backward kernel for f16 on tensor cores. A workgroup takes one task.
//
// The pairs' gradients are rounded to f16 before they meet the other side's vectors, and may be far
// too small or too large for that. So each line has a level, by which they are scaled to fit. It is
// raised only when a gradient passes it by far.

{% set head_span, value_span = 1, 1 %}
{% include "backward/sides.wgsl" %}
{% include "backward/others.wgsl" %}
{% include "backward/lines.wgsl" %}
{% include "kernels/matrix_lines.wgsl" %}
{% import "kernels/matrix_lines.wgsl" as matrices %}
{% set own, four = range(step_keys // 4 * tile_rows // threads), range(4) %}
{# Where a query is the sum of two f16, either side may have two parts. #}
{% set own_parts = ["own_head", "own_rest"][:1 if by_keys else query_parts] %}
{% set other_parts = ["heads", "rests"][:query_parts if by_keys else 1] %}
{# The gradients of values alone do not depend on the values. #}
{% set multiplies_values = sums_heads or not sums_values %}
{# Vectors are loaded a step ahead and kept for both their uses, unless the sums take the registers. #}
{% set looks_ahead = not (sums_heads and sums_values) or head_quads + value_quads <= 32 %}

// A level is the exponent of an f32. Gradients on it become 2^9 to 2^10, which leaves room for these.
const SLACK = 5u;
// The lowest whose scale is an f32 with room to spare.
const LOWEST_LEVEL = 36u;
// Weights are at most 1.
const WEIGHT_GAIN = 16384.0;

fn level_of(size: f32) -> u32 {
    return (bitcast<u32>(size) >> 23u) & 0xffu;
}

fn scale_of(level: u32) -> f32 {
    return bitcast<f32>((263u - level) << 23u);
}

fn inverse_scale_of(level: u32) -> f32 {
    return bitcast<f32>((level - 9u) << 23u);
}

{% macro load_heads(keyword="") %}
  {% for name in other_parts %}
    {% set part = loop.index0 %}
{% call(c, quad) matrices.load(name, head_quads, keyword) %}{{ "row" if by_keys else "key" }}_head_words(fetching[{{ c }}], {{ quad }}, {{ part }}u){% endcall %}
  {% endfor %}
{% endmacro %}

{% macro load_values(keyword="") %}
{% call(c, quad) matrices.load("values", value_quads, keyword) %}{{ "row" if by_keys else "key" }}_value_words(fetching[{{ c }}], {{ quad }}){% endcall %}
{% endmacro %}

{% macro load_step() %}
        fetching = shared_others(task, step, place.fetched_quad);
{{ load_heads() }}
{{ load_values() }}
{% endmacro %}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let task = task_of_workgroup(workgroup.x);
    let place = place_of(thread, subgroup);
    let own = own_of(task, place.line);
    let weight_scale = WEIGHT_GAIN / output_gain();
    var level = LOWEST_LEVEL;
    var tallies = vec4f();

    var cursor = task.start;
    var step = next_step(task, &cursor);
    share_others(task, step, thread);
    workgroupBarrier();
    var fetching = shared_others(task, step, place.fetched_quad);
{{ load_heads("var ") }}
{{ load_values("var ") }}
{% for name in own_parts %}
  {% set part = loop.index0 %}
{% call(quad) matrices.hold(name, head_quads) %}halves_of({{ "finite_words(key" if by_keys else "(row" }}_head_words(own, {{ quad }}, {{ part }}u))){% endcall %}
{% endfor %}
{% if multiplies_values %}
{% call(quad) matrices.hold("own_value", value_quads) %}halves_of({{ "key" if by_keys else "row" }}_value_words(own, {{ quad }})){% endcall %}
{% endif %}
{{ matrices.zeros("head_sums", head_quads if sums_heads else 0) }}
{{ matrices.zeros("value_sums", value_quads if sums_values else 0) }}

    for (var next_kind = FIRST; ; next_kind = LATER) {
        let kind = start_step(step, thread, next_kind);
        if kind == IDLE { break; }
{% if not looks_ahead %}
{{ load_step() }}
{% elif not by_keys %}
{% call matrices.contain("heads", head_quads) %}{% endcall %}
{% endif %}
{{ matrices.zeros("head_products", step_keys // 4) }}
{% for name in other_parts %}
{{ matrices.put(name, head_quads) }}
        workgroupBarrier();
{{ matrices.multiply("head_products", own_parts, head_quads) }}
{{ matrices.show("head_products") if loop.last else "" }}
        workgroupBarrier();
{% endfor %}
{% for n in own %}
        let head_products{{ n }} = own_scores(place, {{ n }}u);
{% endfor %}
{% if multiplies_values %}
{{ matrices.put("values", value_quads) }}
        workgroupBarrier();
{{ matrices.zeros("value_products", step_keys // 4) }}
{{ matrices.multiply("value_products", ["own_value"], value_quads) }}
{{ matrices.show("value_products") }}
        workgroupBarrier();
{% endif %}

        let visible = own_mask(step, place);
        var largest = vec4f();
        var tallied = vec4f();
{% for n in own %}
        let others{{ n }} = shared_others(task, step, place.first_own + {{ n }}u);
        let value_products{{ n }} = {{ "own_scores(place, " ~ n ~ "u)" if multiplies_values else "vec4f()" }};
  {% for c in four %}
    {% set at = n ~ "_" ~ c %}
        let sides{{ at }} = sides_of(own, others{{ n }}[{{ c }}]);
        let pair{{ at }} = pair_in(sides{{ at }}, step.log_count);
        let gradients{{ at }} = gradients_in(sides{{ at }}, pair{{ at }}, head_products{{ n }}[{{ c }}], value_products{{ n }}[{{ c }}], is_set(visible, {{ 4 * n + c }}u));
    {% if keep_gradients_hooks %}
        keep_gradients(pair{{ at }}.row, pair{{ at }}.key, gradients{{ at }});
        tallied += tallies_of(pair{{ at }}, gradients{{ at }});
    {% endif %}
  {% endfor %}
        let gradients{{ n }} = vec4f({% for c in four %}gradients{{ n }}_{{ c }}.product, {% endfor %});
        let weights{{ n }} = vec4<f16>(vec4f({% for c in four %}gradients{{ n }}_{{ c }}.weight, {% endfor %}) * weight_scale);
        largest = max(largest, abs(gradients{{ n }}));
{% endfor %}
        tallies += tallied;
        step = next_step(task, &cursor);

{% if sums_heads %}
        let needed = level_of(max(max(largest.x, largest.y), max(largest.z, largest.w)));
        if needed > level + SLACK {
            rescales = 1u;
        }
        if workgroupUniformLoad(&rescales) != 0u {
            shares[place.share][place.line].x = needed;
            workgroupBarrier();
            let before = level;
            for (var other = 0u; other < LINE_THREADS; other++) {
                level = max(level, shares[other][place.line].x);
            }
            let decay = scale_of(level) * inverse_scale_of(before);
            if kind != FIRST {
{{ matrices.rescale("head_sums", head_quads) }}
            }
        }
  {% for n in own %}
        set_own_weights(place, {{ n }}u, vec4<f16>(gradients{{ n }} * scale_of(level)));
  {% endfor %}
{% else %}
        workgroupBarrier();
{% endif %}
        share_others(task, step, thread);

{{ "" if looks_ahead else load_heads() }}
{% for name in other_parts if sums_heads %}
{{ matrices.put(name, head_quads, true) }}
        workgroupBarrier();
  {% if loop.last and not sums_values %}
{{ load_step() }}
  {% endif %}
{{ matrices.weigh("head_sums", head_quads) }}
        {{ "workgroupBarrier();" if sums_values or not loop.last else "" }}
{% endfor %}
{% if sums_values %}
{{ "" if looks_ahead else load_values() }}
  {% for n in own %}
        set_own_weights(place, {{ n }}u, weights{{ n }});
  {% endfor %}
{{ matrices.put("values", value_quads, true) }}
        workgroupBarrier();
{{ load_step() if looks_ahead else "" }}
{{ matrices.weigh("value_sums", value_quads) }}
{% elif not sums_heads %}
{{ load_step() }}
{% endif %}
    }

    let is_real = place.line < task.rows;
    let line = line_of(task, place.line);
{% call(number) matrices.each_quad("head_sums", head_quads if sums_heads else 0) %}
            if is_real {
                store_head_sums(line, {{ number }}, own_scores(place, quad) * inverse_scale_of(level));
            }
{% endcall %}
{% call(number) matrices.each_quad("value_sums", value_quads if sums_values else 0) %}
            if is_real {
                store_later_sums(line, {{ number }}, own_scores(place, quad) / weight_scale);
            }
{% endcall %}
{% if tally_gradients_hooks %}
    shares[place.share][place.line] = bitcast<vec4u>(tallies);
    workgroupBarrier();
    if thread < task.rows {
        for (var other = 1u; other < LINE_THREADS; other++) {
            tallies += bitcast<vec4f>(shares[other][thread]);
        }
        store_later_sums(line, 0u, tallies);
    }
{% endif %}
}
