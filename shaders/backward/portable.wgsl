// The backward kernel for any GPU. A workgroup takes one task.
//
// Thread (x, y) has its own side from `y * THREAD_ROWS`. Of each step it pairs that with the four
// of the other side from `4 * x`, and of the sums it has the quads x, `x + KEY_THREADS`, and so on.

{% set head_span, value_span = key_threads, key_threads %}
{% include "backward/sides.wgsl" %}
{% include "backward/others.wgsl" %}
{% include "backward/lines.wgsl" %}
{% include "kernels/portable_lines.wgsl" %}
{% from "kernels/portable_lines.wgsl" import fetch, multiply %}
{% set lines, others = range(thread_rows), range(4) %}
{% set lines_at_once = key_threads // 8 %}
{% set own_loads = range(thread_rows // lines_at_once) %}
{% set slices = {"head": range(head_slices), "value": range(value_slices)} %}
{# The gradients of values alone do not depend on the values. #}
{% set multiplies_values = sums_heads or not sums_values %}

@compute @workgroup_size(8u * KEY_THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let task = task_of_workgroup(workgroup.x);
    let x = thread % KEY_THREADS;
    let y = thread / KEY_THREADS;
{% for n in own_loads %}
    let fetched_own{{ n }} = own_of(task, y * THREAD_ROWS + {{ n * lines_at_once }}u + x / 8u);
{% endfor %}
{% for r in lines %}
    var tallies{{ r }} = vec4f();
  {% for vector in slices %}
    {% for s in slices[vector] %}
    var {{ vector }}_sums{{ s }}_{{ r }} = vec4f();
    {% endfor %}
  {% endfor %}
{% endfor %}

    var cursor = task.start;
    loop {
        let step = next_step(task, &cursor);
        if is_idle(step, thread) { break; }
{% if by_keys %}
        workgroupBarrier();
        share_others(task, step, thread);
        workgroupBarrier();
{% endif %}

        // When fetching for these products, eight neighbouring threads read eight neighbouring quads.
        let fetched = shared_others(task, step, thread / 8u);
{% for vector in ["head", "value"] %}
  {% for r in lines %}
        var {{ vector }}_products{{ r }} = vec4f();
  {% endfor %}
  {% if vector == "head" or multiplies_values %}
        for (var first = 0u; first < quads_of({{ vector }}_size()); first += 8u) {
            let fetched_quad = first + thread % 8u;
{% call(c) fetch("thread % 8u", "thread / 8u") %}other_{{ vector }}(fetched[{{ c }}], fetched_quad){% endcall %}
    {% for n in own_loads %}
            left[{{ n * lines_at_once }}u + x / 8u][y][thread % 8u] = bitcast<vec4u>(own_{{ vector }}(fetched_own{{ n }}, fetched_quad));
    {% endfor %}
            workgroupBarrier();
{{ multiply("add_dots", vector ~ "_products", "0u", "quads_of(" ~ vector ~ "_size()) - first") }}
        }
  {% endif %}
{% endfor %}

        let visible = mask_from(step, y * THREAD_ROWS, x);
        let paired = shared_others(task, step, x);
        workgroupBarrier();
{% for r in lines %}
        // Loaded at each step, so that it takes no registers during the products.
        let own{{ r }} = own_of(task, y * THREAD_ROWS + {{ r }}u);
  {% for c in others %}
    {% set at = r ~ "_" ~ c %}
        let sides{{ at }} = sides_of(own{{ r }}, paired[{{ c }}]);
        let pair{{ at }} = pair_in(sides{{ at }}, step.log_count);
        let gradients{{ at }} = gradients_in(sides{{ at }}, pair{{ at }}, head_products{{ r }}[{{ c }}], value_products{{ r }}[{{ c }}], is_set(visible, {{ 4 * r + c }}u));
    {% if keep_gradients_hooks %}
        keep_gradients(pair{{ at }}.row, pair{{ at }}.key, gradients{{ at }});
    {% endif %}
  {% endfor %}
  {% if tally_gradients_hooks %}
        tallies{{ r }} += {% for c in others %}{{ " + " if c else "" }}tallies_of(pair{{ r }}_{{ c }}, gradients{{ r }}_{{ c }}){% endfor %};
  {% endif %}
        left[{{ r }}][y][x] = bitcast<vec4u>(vec4f({% for c in others %}gradients{{ r }}_{{ c }}.product, {% endfor %}));
{% endfor %}
{% for vector in ["head", "value"] if slices[vector] %}

  {% if vector == "value" %}
        workgroupBarrier();
    {% for r in lines %}
        left[{{ r }}][y][x] = bitcast<vec4u>(vec4f({% for c in others %}gradients{{ r }}_{{ c }}.weight, {% endfor %}));
    {% endfor %}
  {% endif %}
  {% for s in slices[vector] %}
    {% set recent = "recent_" ~ vector ~ s ~ "_" %}
        // A step is summed apart. Added one by one, faint pairs would vanish from a long sum.
    {% for r in lines %}
        var {{ recent }}{{ r }} = vec4f();
    {% endfor %}
        for (var first = 0u; first < STEP_KEYS / 4u; first += 8u) {
            let added = shared_others(task, step, first + y);
{% call(c) fetch("y", "x") %}other_{{ vector }}(added[{{ c }}], {{ s }}u * KEY_THREADS + x){% endcall %}
            workgroupBarrier();
{{ multiply("add_lines", recent, "first", "max(quads_of(step.keys), first) - first") }}
        }
    {% for r in lines %}
        {{ vector }}_sums{{ s }}_{{ r }} += {{ recent }}{{ r }};
    {% endfor %}
  {% endfor %}
{% endfor %}
    }

{% for r in lines %}
    if y * THREAD_ROWS + {{ r }}u < task.rows {
        let line = line_of(task, y * THREAD_ROWS + {{ r }}u);
  {% for vector, part in [("head", "head"), ("value", "later")] %}
    {% for s in slices[vector] %}
        store_{{ part }}_sums(line, {{ s }}u * KEY_THREADS + x, {{ vector }}_sums{{ s }}_{{ r }});
    {% endfor %}
  {% endfor %}
    }
{% endfor %}
{% if tally_gradients_hooks %}

    workgroupBarrier();
  {% for r in lines %}
    left[{{ r }}][y][x] = bitcast<vec4u>(tallies{{ r }});
  {% endfor %}
    workgroupBarrier();
    if thread < task.rows {
        var tallies = vec4f();
        for (var other = 0u; other < KEY_THREADS; other++) {
            tallies += bitcast<vec4f>(left[thread % THREAD_ROWS][thread / THREAD_ROWS][other]);
        }
        store_later_sums(line_of(task, thread), 0u, tallies);
    }
{% endif %}
}
