// The fused kernel for f16 on tensor cores. A workgroup takes one task.
//
// Weights are taken against a reference peak, which is raised only when a score passes it by far.
// So the usual step scales no output, and needs no word between a row's threads.

{% set head_span, value_span = 1, 1 %}
{% include "band/task.wgsl" %}
{% include "band/totals.wgsl" %}
{% include "kernels/matrix_lines.wgsl" %}
{% import "kernels/matrix_lines.wgsl" as matrices %}
{% from "kernels/settle.wgsl" import settle %}
{% set own, four = range(step_keys // 4 * tile_rows // threads), range(4) %}
{% set held_queries = ["query", "query_rest"] if query_hooks else ["query"] %}

// Weights are multiplied by this, so that faint ones stay above the least f16.
const GAIN = 128.0;
// How far a score may pass the reference. With the gain, its weight is still an f16.
const SLACK = 5.5;

// For each quad of the step's keys, a bit for each whose value is not finite.
var<workgroup> unsound: array<atomic<u32>, STEP_KEYS / 4u>;

fn clear_unsound(thread: u32) {
    if thread < STEP_KEYS / 4u {
        atomicStore(&unsound[thread], 0u);
    }
}

{% if makes_up_for_rounding %}
// It rounds the bits, since compilers take a conversion there and back for no change. NaN stays NaN.
fn with_half_precision(values: vec4f) -> vec4f {
    let bits = min(bitcast<vec4u>(abs(values)), vec4u(0x7fc00000u));
    return bitcast<vec4f>((bits + 0x1000u) & vec4u(0xffffe000u));
}

{% endif %}
// All of a row's threads compare in one order, so that they agree where scores tie.
fn shared_peak(line: u32, slope: f32, so_far: Score) -> Score {
    var peak = so_far;
    for (var other = 0u; other < LINE_THREADS; other++) {
        let share = shares[other][line];
        peak = higher(slope, Score(bitcast<f32>(share.x), bitcast<i32>(share.y)), peak);
    }
    return peak;
}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let task = task_of_workgroup(workgroup.x);
    let place = place_of(thread, subgroup);
    let row = task_row(task, place.line);
    let slope = slope_of(row);
    var softmax = empty_softmax();
    // What rounding has taken from the weights. NaN, once the row has seen a value that is not finite.
    var lost = 0.0;
    clear_unsound(thread);

    var cursor = task.start;
    var step = next_step(task, &cursor);
    var slots = keys_in(task, step, place.fetched_quad).slots;
{% call(c, quad) matrices.load("keys", head_quads, "var ") %}key_words(source_at(task, slots[{{ c }}]), {{ quad }}){% endcall %}
{% for name in held_queries %}
  {% set part = loop.index0 %}
{% call(quad) matrices.hold(name, head_quads) %}vec4<f16>(part_of(query_quad(row, {{ quad }}), {{ part }}u)){% endcall %}
{% endfor %}
{{ matrices.zeros("output", value_quads) }}

    for (var next_kind = FIRST; ; next_kind = LATER) {
        let kind = start_step(step, thread, next_kind);
        if kind == IDLE { break; }
{{ matrices.put("keys", head_quads) }}
{% call(c, quad) matrices.load("values", value_quads, "var ") %}value_words(source_at(task, slots[{{ c }}]), {{ quad }}){% endcall %}
        workgroupBarrier();
{{ matrices.zeros("products", step_keys // 4) }}
{{ matrices.multiply("products", held_queries, head_quads) }}
{{ matrices.show("products") }}
        workgroupBarrier();
{% call matrices.contain("values", value_quads) %}
            atomicOr(&unsound[place.fetched_quad], changed);
            rescales = 1u;
{% endcall %}
{{ matrices.put("values", value_quads, true) }}

        var visible = own_mask(step, place);
{% for n in own %}
        let products{{ n }} = own_scores(place, {{ n }}u);
        let scored{{ n }} = keys_in(task, step, place.first_own + {{ n }}u);
  {% for c in four %}
        let key{{ n }}_{{ c }} = Key(scored{{ n }}.slots[{{ c }}], scored{{ n }}.positions[{{ c }}], step.log_count);
        visible &= ~select(1u << {{ 4 * n + c }}u, 0u, is_present(task.map.item, key{{ n }}_{{ c }}.slot));
        var score{{ n }}_{{ c }} = score_of(pair_of(row, key{{ n }}_{{ c }}), products{{ n }}[{{ c }}]);
  {% endfor %}
{% endfor %}
{{ settle(own, "visible") }}
        var peak = softmax.peak;
{% for n in own %}
  {% for c in four if keep_hooks %}
        keep_score(row, score{{ n }}_{{ c }});
  {% endfor %}
        peak = higher(slope, highest(slope, {% for c in four %}score{{ n }}_{{ c }}, {% endfor %}), peak);
{% endfor %}
        if lead(slope, peak, softmax.peak) > SLACK {
            rescales = 1u;
        }

        step = next_step(task, &cursor);
        slots = keys_in(task, step, place.fetched_quad).slots;
{% call(c, quad) matrices.load("keys", head_quads) %}key_words(source_at(task, slots[{{ c }}]), {{ quad }}){% endcall %}

        if workgroupUniformLoad(&rescales) != 0u {
            shares[place.share][place.line] = vec4u(bitcast<u32>(peak.value), bitcast<u32>(peak.distance), 0u, 0u);
            for (var quad = 0u; quad < OWN_QUADS; quad++) {
                lost = nan_if(((visible >> (4u * quad)) & atomicLoad(&unsound[place.first_own + quad])) != 0u, lost);
            }
            workgroupBarrier();
            clear_unsound(thread);
            peak = shared_peak(place.line, slope, softmax.peak);
            let decay = exp(lead(slope, softmax.peak, peak));
            softmax = Softmax(peak, softmax.sums * decay);
            lost *= decay;
            if kind != FIRST {
{{ matrices.rescale("output", value_quads) }}
            }
        }

        var added = vec3f();
{% for n in own %}
        let leads{{ n }} = vec4f({% for c in four %}lead(slope, score{{ n }}_{{ c }}, softmax.peak), {% endfor %});
        let weights{{ n }} = exp2(fma(leads{{ n }}, vec4f(log2(exp(1.0))), vec4f(log2(GAIN))));
        added += {% for c in four %}{{ " + " if c else "" }}sums_of(row, key{{ n }}_{{ c }}.position, weights{{ n }}[{{ c }}]){% endfor %};
        let weighing{{ n }} = vec4f({% for c in four %}value_weight(row, key{{ n }}_{{ c }}.position, weights{{ n }}[{{ c }}]), {% endfor %});
  {% if makes_up_for_rounding %}
        let rounded{{ n }} = with_half_precision(weighing{{ n }});
        let rests{{ n }} = weighing{{ n }} - rounded{{ n }};
    {% if not weighs_rests %}
        lost += dot(rests{{ n }}, vec4f(1.0));
    {% endif %}
  {% endif %}
        set_own_weights(place, {{ n }}u, vec4<f16>({{ "rounded" if makes_up_for_rounding else "weighing" }}{{ n }}));
{% endfor %}
        softmax.sums += added;
        workgroupBarrier();
{{ matrices.weigh("output", value_quads) }}
{% if weighs_rests %}

        // What rounding has taken meets the values too, so nothing is lost.
        workgroupBarrier();
  {% for n in own %}
        set_own_weights(place, {{ n }}u, vec4<f16>(rests{{ n }}));
  {% endfor %}
        workgroupBarrier();
{{ matrices.weigh("output", value_quads) }}
{% endif %}
    }

    shares[place.share][place.line] = bitcast<vec4u>(vec4f(softmax.sums, lost));
    workgroupBarrier();
    var totals = vec4f();
    for (var other = 0u; other < LINE_THREADS; other++) {
        totals += bitcast<vec4f>(shares[other][place.line]);
    }
    softmax.sums = totals.xyz / GAIN;
    // The rounded weights then come to the true sum, which keeps a part that all values share exact.
    let amends = select(1.0 + totals.w / (totals.x - totals.w), 1.0, totals.x <= totals.w) / GAIN;
    let factor = totals_of(row, softmax).factor;
    if thread < task.rows {
        store_softmax(partial_at(task.part, row.record), softmax);
    }
{% call(number) matrices.each_quad("output", value_quads) %}
            if place.line < task.rows {
                let values = nans_if(!is_finite(totals.w), own_scores(place, quad) * amends);
                store_result(task.part, row, {{ number }}, values, factor);
            }
{% endcall %}
}
