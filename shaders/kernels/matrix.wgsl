// The fused kernel for f16 on tensor cores. A workgroup takes one task.
//
// Queries and outputs stay in matrices, a strip of rows for each subgroup. Scores pass through
// workgroup memory, where a few threads share each row, and go back as weights. Scaling the outputs
// takes such a round trip too. So weights are taken against a reference peak, which is raised only
// when a score passes it by far, and the usual step needs no word between a row's threads.

{% include "band/task.wgsl" %}
{% include "band/totals.wgsl" %}
{% include "product/cooperative.wgsl" %}
{% from "product/lines.wgsl" import lines, square %}
{% from "kernels/settle.wgsl" import settle %}
{% set side_quads, step_quads = side // 4, step_keys // 4 %}
{% set threads_a_row = threads // tile_rows %}
{% set own_quads = range(step_quads // threads_a_row) %}
{% set head_squares, value_squares = range(head_quads // side_quads), range(value_quads // side_quads) %}
{% set key_squares = range(step_keys // side) %}
{% set key_pitch, weight_pitch, score_pitch = head_quads + 2, step_quads + 2, step_quads + 1 %}
{# A query that a term has changed is no f16 any more. It is then the sum of two. #}
{% set query_parts = range(2 if query_hooks else 1) %}

const ROW_THREADS = {{ threads_a_row }}u;
// Weights are multiplied by this, so that faint ones stay above the least f16.
const GAIN = 128.0;
// How far a score may pass the reference. With the gain, its weight is still an f16.
const SLACK = 5.5;

// Keys, and then transposed values.
{{ lines("fetched", "f16", [step_keys * key_pitch, 4 * value_quads * weight_pitch] | max) }}
// At the start, queries.
{{ lines("weights", "f16", tile_rows * weight_pitch) }}
// Also outputs, on their way to be scaled or stored.
{{ lines("scores", "f32", tile_rows * score_pitch) }}
// Each thread's peak in this step, and at the end its sums.
var<workgroup> shares: array<array<vec4u, TILE_ROWS>, ROW_THREADS>;
// Whether a score of this step has passed its reference by more than the slack, or a value may not be finite.
var<workgroup> raises: u32;
// For each quad of the step's keys, a bit for each such value.
var<workgroup> unsound: array<atomic<u32>, {{ step_quads }}>;
var<workgroup> step_keys: u32;

fn fetch_keys(task: Task, step: Step, thread: u32) {
    for (var index = thread; index < {{ step_keys * head_quads }}u; index += WORKGROUP) {
        let key = index / {{ head_quads }}u;
        let quad = index % {{ head_quads }}u;
        fetched_set(key * {{ key_pitch }}u + quad, key_quad(source_in(task, key_of(task, step, key)), quad));
    }
}

fn clear_unsound(thread: u32) {
    if thread < {{ step_quads }}u {
        atomicStore(&unsound[thread], 0u);
    }
}

// Returns whether the values that the thread has fetched are surely finite.
fn fetch_values(task: Task, step: Step, thread: u32) -> bool {
    var sum = vec4<f16>();
    for (var index = thread; index < {{ step_quads * value_quads }}u; index += WORKGROUP) {
        let four_keys = index / {{ value_quads }}u;
        let quad = index % {{ value_quads }}u;
        let columns = transpose(mat4x4f(
{% for c in range(4) %}
            value_quad(source_in(task, key_of(task, step, 4u * four_keys + {{ c }}u)), quad),
{% endfor %}
        ));
{% for c in range(4) %}
        fetched_set((4u * quad + {{ c }}u) * {{ weight_pitch }}u + four_keys, columns[{{ c }}]);
        sum += vec4<f16>(columns[{{ c }}]);
{% endfor %}
    }
    let halved = sum.xy + sum.zw;
    return is_finite(f32(halved.x + halved.y));
}

// A weight of 0 would not hide NaN, so the thread that has fetched one replaces it, and says so.
// The loop is flat, since a nested one costs the usual step 7% on NVIDIA's chips.
fn replace_unsound(thread: u32) {
    for (var turn = 0u; turn / 4u * WORKGROUP + thread < {{ step_quads * value_quads }}u; turn++) {
        let index = turn / 4u * WORKGROUP + thread;
        let four_keys = index / {{ value_quads }}u;
        let at = (index % {{ value_quads }}u * 4u + turn % 4u) * {{ weight_pitch }}u + four_keys;
        let column = fetched_get(at);
        atomicOr(&unsound[four_keys], dot(vec4u(!are_finite(column)), vec4u(1u, 2u, 4u, 8u)));
        fetched_set(at, finite(column));
    }
}

// The nearest finite f16, and then what that leaves.
fn part_of(query: vec4f, part: u32) -> vec4f {
    let bounded = clamp(query, vec4f(-65504.0), vec4f(65504.0));
    let nearest = vec4f(unpack_f16(pack_f16(bounded.xy)), unpack_f16(pack_f16(bounded.zw)));
    return select(query - nearest, nearest, part == 0u);
}

{# Runs its block on each batch of the outputs' columns in `scores`, with `first_quad` of the batch. #}
{% macro by_batches(loads_back) %}
  {% for batch in value_squares | batch(key_squares | length) %}
        workgroupBarrier();
    {% for d in batch %}
        coopStoreT(output{{ d }}, {{ square("scores", score_pitch, "strip", loop.index0 * side_quads) }});
    {% endfor %}
        workgroupBarrier();
        for (var quad = first_own; quad < first_own + {{ own_quads | length }}u; quad++) {
            let at = line * {{ score_pitch }}u + quad;
{{ caller(loop.index0 * step_quads) }}
        }
    {% if loads_back %}
        workgroupBarrier();
      {% for d in batch %}
        output{{ d }} = coopLoadT<Sums>({{ square("scores", score_pitch, "strip", loop.index0 * side_quads) }});
      {% endfor %}
    {% endif %}
  {% endfor %}
{% endmacro %}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let task = task_of(params.first_workgroup + workgroup.x);
    let strip = subgroup % STRIPS * SIDE;
    // The thread's row, and the first quad of its share of a step's keys.
    let line = thread % TILE_ROWS;
    let first_own = thread / TILE_ROWS * {{ own_quads | length }}u;
    let row = task_row(task, line);
    let slope = slope_of(row);
    var softmax = empty_softmax();
    // Not 0 once the row has seen a value that is not finite.
    var spoiled = 0u;
    clear_unsound(thread);
{% for part in query_parts %}
  {% for batch in head_squares | batch(key_squares | length) %}
    workgroupBarrier();
    for (var quad = first_own; quad < first_own + {{ own_quads | length }}u; quad++) {
        let query = query_quad(row, {{ loop.index0 * step_quads }}u + quad);
        weights_set(line * {{ weight_pitch }}u + quad, {{ "part_of(query, " ~ part ~ "u)" if query_hooks else "query" }});
    }
    workgroupBarrier();
    {% for d in batch %}
    let query{{ part }}_{{ d }} = coopLoadT<Left>({{ square("weights", weight_pitch, "strip", loop.index0 * side_quads) }});
    {% endfor %}
  {% endfor %}
{% endfor %}
{% for d in value_squares %}
    var output{{ d }} = Sums();
{% endfor %}

    var cursor = task.start;
    loop {
        let step = next_step(task, &cursor);
        // naga allows matrices only under conditions that it can see to be uniform.
        if thread == 0u {
            step_keys = step.keys;
            raises = 0u;
        }
        if workgroupUniformLoad(&step_keys) == 0u { break; }
        fetch_keys(task, step, thread);
        workgroupBarrier();
{% for n in key_squares %}
        var products{{ n }} = Sums();
  {% for d in head_squares %}
        let keys{{ n }}_{{ d }} = coopLoad<Right>({{ square("fetched", key_pitch, n * side ~ "u", d * side_quads) }});
    {% for part in query_parts %}
        products{{ n }} = coopMultiplyAdd(query{{ part }}_{{ d }}, keys{{ n }}_{{ d }}, products{{ n }});
    {% endfor %}
  {% endfor %}
        coopStoreT(products{{ n }}, {{ square("scores", score_pitch, "strip", n * side_quads) }});
{% endfor %}
        workgroupBarrier();

        let is_sound = fetch_values(task, step, thread);
        var peak = softmax.peak;
{% for n in own_quads %}
        let own{{ n }} = scores_get(line * {{ score_pitch }}u + first_own + {{ n }}u);
        var visible{{ n }} = mask_from(step, line, first_own + {{ n }}u);
  {% for c in range(4) %}
        let key{{ n }}_{{ c }} = key_of(task, step, 4u * (first_own + {{ n }}u) + {{ c }}u);
        visible{{ n }} &= ~select({{ 2 ** c }}u, 0u, is_present(task.map.item, key{{ n }}_{{ c }}.slot));
        var score{{ n }}_{{ c }} = score_of(pair_of(row, key{{ n }}_{{ c }}), own{{ n }}[{{ c }}]);
  {% endfor %}
{{ settle([n], "visible" ~ n) }}
  {% for c in range(4) if keep_hooks %}
        keep_score(row, score{{ n }}_{{ c }});
  {% endfor %}
        peak = higher(slope, highest(slope, {% for c in range(4) %}score{{ n }}_{{ c }}, {% endfor %}), peak);
{% endfor %}
        if (lead(slope, peak, softmax.peak) > SLACK) | !is_sound {
            raises = 1u;
        }

        if workgroupUniformLoad(&raises) != 0u {
            shares[thread / TILE_ROWS][line] = vec4u(bitcast<u32>(peak.value), bitcast<u32>(peak.distance), 0u, 0u);
            if !is_sound {
                replace_unsound(thread);
            }
            workgroupBarrier();
{% for n in own_quads %}
            spoiled |= visible{{ n }} & atomicLoad(&unsound[first_own + {{ n }}u]);
{% endfor %}
            // All of a row's threads compare in one order, so that they agree where scores tie.
            peak = softmax.peak;
            for (var other = 0u; other < ROW_THREADS; other++) {
                let share = shares[other][line];
                peak = higher(slope, Score(bitcast<f32>(share.x), bitcast<i32>(share.y)), peak);
            }
            let decay = exp(lead(slope, softmax.peak, peak));
            softmax = Softmax(peak, softmax.sums * decay);
{% call(first_quad) by_batches(true) %}
            scores_set(at, scores_get(at) * decay);
{%- endcall %}
            clear_unsound(thread);
        }

        var added = vec3f();
{% for n in own_quads %}
        let weights{{ n }} = exp(vec4f({% for c in range(4) %}lead(slope, score{{ n }}_{{ c }}, softmax.peak), {% endfor %}));
        added += {% for c in range(4) %}{{ " + " if c else "" }}sums_of(row, key{{ n }}_{{ c }}.position, weights{{ n }}[{{ c }}]){% endfor %};
        let weighing{{ n }} = vec4f({% for c in range(4) %}value_weight(row, key{{ n }}_{{ c }}.position, weights{{ n }}[{{ c }}]), {% endfor %});
        weights_set(line * {{ weight_pitch }}u + first_own + {{ n }}u, weighing{{ n }} * GAIN);
{% endfor %}
        softmax.sums += added;
        workgroupBarrier();
{% for n in key_squares %}
        let factors{{ n }} = coopLoadT<Left>({{ square("weights", weight_pitch, "strip", n * side_quads) }});
  {% for d in value_squares %}
        let values{{ n }}_{{ d }} = coopLoad<Right>({{ square("fetched", weight_pitch, d * side ~ "u", n * side_quads) }});
        output{{ d }} = coopMultiplyAdd(factors{{ n }}, values{{ n }}_{{ d }}, output{{ d }});
  {% endfor %}
{% endfor %}
    }

    shares[thread / TILE_ROWS][line] = vec4u(bitcast<vec3u>(softmax.sums), spoiled);
    workgroupBarrier();
    softmax.sums = vec3f();
    for (var other = 0u; other < ROW_THREADS; other++) {
        softmax.sums += bitcast<vec4f>(shares[other][line]).xyz;
        spoiled |= shares[other][line].w;
    }
    let factor = totals_of(row, softmax).factor;
    if thread < task.rows {
        store_softmax(partial_at(task.part, row.record), softmax);
    }
{% call(first_quad) by_batches(false) %}
            if line < task.rows {
                store_result(task.part, row, {{ first_quad }}u + quad, nans_if(spoiled != 0u, scores_get(at) / GAIN), factor);
            }
{%- endcall %}
}
