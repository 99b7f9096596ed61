// The fused kernel for GPUs. A workgroup of 8 × 8 threads takes one task, 32 keys a step.
//
// Thread (x, y) has the rows from `y * THREAD_ROWS`. Of each step it scores the keys x, x + 8,
// x + 16 and x + 24, and of the outputs it sums the quads x, x + 8, and so on. Queries, keys and
// values pass through workgroup memory eight quads at a time, so that each is read from storage
// once a step, by neighbouring threads at neighbouring addresses.

{% include "common/task.wgsl" %}
{% set rows, keys = range(thread_rows), range(4) %}
{% set value_slices = range(value_quads // 8) %}

const THREAD_ROWS = {{ thread_rows }}u;
// One more than the quads of a staged row, so that a column lies in different memory banks.
const PITCH = 9u;

// Queries, then weights, and at the end the threads' sums.
var<workgroup> by_row: array<vec4f, 8u * THREAD_ROWS * PITCH>;
// Keys, then values.
var<workgroup> by_key: array<vec4f, STEP_KEYS * PITCH>;
var<workgroup> peaks: array<Score, 8u * THREAD_ROWS * PITCH>;

@compute @workgroup_size(8, 8)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let task = task_of(dispatch.first_workgroup + workgroup.x);
    let first_row = thread.y * THREAD_ROWS;
{% for r in rows %}
    let row{{ r }} = task_row(task, first_row + {{ r }}u);
    let line{{ r }} = (first_row + {{ r }}u) * PITCH;
    let slope{{ r }} = slope_of(row{{ r }});
    var softmax{{ r }} = empty_softmax();
  {% for s in value_slices %}
    var output{{ r }}_{{ s }} = vec4f();
  {% endfor %}
{% endfor %}
    let key_head = key_head_index(row0);
    let head_quads = quads_of(params.head_size);

    var cursor = Cursor(task.first_run, 0u);
    for (var done = 0u; done < task.steps; done++) {
        let step = next_step(task, &cursor);
{% for c in keys %}
        let staged{{ c }} = vec4u(key_head.xy, key_of(task, step, thread.y + {{ 8 * c }}u).slot, 0u);
{% endfor %}

{% for r in rows %}
        var products{{ r }} = vec4f();
{% endfor %}
        for (var first = 0u; first < head_quads; first += 8u) {
            workgroupBarrier();
{% for r in rows %}
            by_row[line{{ r }} + thread.x] = query_quad(row{{ r }}, first + thread.x);
{% endfor %}
{% for c in keys %}
            by_key[(thread.y + {{ 8 * c }}u) * PITCH + thread.x] = k_quad(k_at(staged{{ c }}), first + thread.x, params.head_size);
{% endfor %}
            workgroupBarrier();
            for (var quad = 0u; quad < min(8u, head_quads - first); quad += 4u) {
{% for n in range(4) %}
                let keys{{ n }} = mat4x4f(
  {% for c in keys %}
                    by_key[(thread.x + {{ 8 * c }}u) * PITCH + quad + {{ n }}u],
  {% endfor %}
                );
  {% for r in rows %}
                products{{ r }} += by_row[line{{ r }} + quad + {{ n }}u] * keys{{ n }};
  {% endfor %}
{% endfor %}
            }
        }

{% for c in keys %}
        let key{{ c }} = key_of(task, step, thread.x + {{ 8 * c }}u);
        let is_present{{ c }} = is_present(key_head.x, key{{ c }}.slot);
{% endfor %}
{% for r in rows %}
        let mask{{ r }} = mask_from(step, first_row + {{ r }}u) >> thread.x;
        var peak{{ r }} = softmax{{ r }}.peak;
  {% for c in keys %}
        let term{{ r }}_{{ c }} = position_term(row{{ r }}, distance_of(row{{ r }}, key{{ c }}.position));
        let is_visible{{ r }}_{{ c }} = is_set(mask{{ r }}, {{ 8 * c }}u) & is_present{{ c }};
        let score{{ r }}_{{ c }} = score_of(row{{ r }}, key{{ c }}, products{{ r }}[{{ c }}], term{{ r }}_{{ c }}, is_visible{{ r }}_{{ c }});
        keep_score(row{{ r }}, score{{ r }}_{{ c }});
        peak{{ r }} = higher(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }});
  {% endfor %}
        peaks[line{{ r }} + thread.x] = peak{{ r }};
{% endfor %}
        workgroupBarrier();

{% for r in rows %}
        // All threads of a row compare in one order, so that they agree where scores tie.
        peak{{ r }} = peaks[line{{ r }}];
  {% for x in range(1, 8) %}
        peak{{ r }} = higher(slope{{ r }}, peaks[line{{ r }} + {{ x }}u], peak{{ r }});
  {% endfor %}
        let decay{{ r }} = exp(lead(slope{{ r }}, softmax{{ r }}.peak, peak{{ r }}));
        softmax{{ r }} = Softmax(peak{{ r }}, softmax{{ r }}.sums * decay{{ r }});
        var weights{{ r }} = vec4f();
  {% for c in keys %}
        weights{{ r }}[{{ c }}] = exp(lead(slope{{ r }}, score{{ r }}_{{ c }}, peak{{ r }}));
        softmax{{ r }}.sums += sums_of(weights{{ r }}[{{ c }}], score{{ r }}_{{ c }});
  {% endfor %}
        by_row[line{{ r }} + thread.x] = weights{{ r }};
{% endfor %}

{% for c in keys %}
        let value_size{{ c }} = select(0u, params.value_size, is_present(key_head.x, staged{{ c }}.z));
{% endfor %}
{% for s in value_slices %}
  {% if not loop.first %}
        workgroupBarrier();
  {% endif %}
  {% for c in keys %}
        by_key[(thread.y + {{ 8 * c }}u) * PITCH + thread.x] = v_quad(v_at(staged{{ c }}), {{ 8 * s }}u + thread.x, value_size{{ c }});
  {% endfor %}
  {% for r in rows %}
        output{{ r }}_{{ s }} *= decay{{ r }};
  {% endfor %}
        workgroupBarrier();
        for (var scorer = 0u; scorer < 8u; scorer += 4u) {
  {% for n in range(4) %}
            let values{{ n }} = mat4x4f(
    {% for c in keys %}
                by_key[(scorer + {{ n + 8 * c }}u) * PITCH + thread.x],
    {% endfor %}
            );
    {% for r in rows %}
            output{{ r }}_{{ s }} += values{{ n }} * by_row[line{{ r }} + scorer + {{ n }}u];
    {% endfor %}
  {% endfor %}
        }
{% endfor %}
    }

    workgroupBarrier();
{% for r in rows %}
    by_row[line{{ r }} + thread.x] = vec4f(softmax{{ r }}.sums, 0.0);
{% endfor %}
    workgroupBarrier();
{% for r in rows %}
    if first_row + {{ r }}u < task.rows {
        let sums = by_row[line{{ r }}]{% for x in range(1, 8) %} + by_row[line{{ r }} + {{ x }}u]{% endfor %};
  {% for s in value_slices %}
        store_result(task.part, row{{ r }}, {{ 8 * s }}u + thread.x, output{{ r }}_{{ s }}, sums.x);
  {% endfor %}
        if thread.x == 0u {
            store_softmax(partial_at(task.part, row{{ r }}.record), Softmax(softmax{{ r }}.peak, sums.xyz));
        }
    }
{% endfor %}
}
