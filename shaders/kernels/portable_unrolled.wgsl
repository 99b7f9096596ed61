{# The parts of `kernels/portable.wgsl` that are unrolled over a thread's rows and its four keys.
   None has a barrier, so the kernel shows where its threads meet. #}

{% set rows, keys, slices = range(thread_rows), range(4), range(value_slices) %}
{% set rows_at_once = key_threads // 8 %}
{% set query_loads = range(thread_rows // rows_at_once) %}

{# Defines each row's `row`, `slope`, `sums` and `output`, and the rows whose queries the thread fetches. #}
{% macro start_rows() %}
  {% for n in query_loads %}
    let fetched_row{{ n }} = task_row(task, y * THREAD_ROWS + {{ n * rows_at_once }}u + x / 8u);
  {% endfor %}
  {% for r in rows %}
    let row{{ r }} = task_row(task, y * THREAD_ROWS + {{ r }}u);
    let slope{{ r }} = slope_of(row{{ r }});
    var sums{{ r }} = vec3f();
    {% for s in slices %}
    var output{{ r }}_{{ s }} = vec4f();
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Defines a quad `<name><row>` for each row. #}
{% macro zeros(name) %}
  {% for r in rows %}
        var {{ name }}{{ r }} = vec4f();
  {% endfor %}
{% endmacro %}

{# Puts the quad `own_quad` of the thread's share of the queries in `left`. #}
{% macro fetch_queries() %}
  {% for n in query_loads %}
            left[{{ n * rows_at_once }}u + x / 8u][y][thread % 8u] = bitcast<vec4u>(query_quad(fetched_row{{ n }}, own_quad));
  {% endfor %}
{% endmacro %}

{# Defines `key<key>` and `score<row>_<key>`, and takes absent keys out of `visible`. #}
{% macro score_pairs() %}
        let scored = keys_in(task, step, x);
  {% for c in keys %}
        let key{{ c }} = Key(scored.slots[{{ c }}], scored.positions[{{ c }}], step.log_count);
        visible &= ~select(0x11111111u << {{ c }}u, 0u, is_present(task.map.item, key{{ c }}.slot));
    {% for r in rows %}
        var score{{ r }}_{{ c }} = score_of(pair_of(row{{ r }}, key{{ c }}), products{{ r }}[{{ c }}]);
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Shows the scores to the terms that keep them, and puts each row's highest in `left`. #}
{% macro share_peaks() %}
  {% for r in rows %}
    {% for c in keys if keep_hooks %}
        keep_score(row{{ r }}, score{{ r }}_{{ c }});
    {% endfor %}
        let own_peak{{ r }} = highest(slope{{ r }}, {% for c in keys %}score{{ r }}_{{ c }}, {% endfor %});
    {% if slope_hooks %}
        left[{{ r }}][y][x] = peak_bits(own_peak{{ r }}, 0.0);
    {% else %}
        left[{{ r }}][y][x].x = bitcast<u32>(own_peak{{ r }}.value);
    {% endif %}
  {% endfor %}
{% endmacro %}

{# Defines each row's `decay`, adds its weights to its `sums`, and puts them in `left`. #}
{% macro share_weights() %}
  {% for r in rows %}
        let peak{{ r }} = left[{{ r }}][y][SPARE];
        let decay{{ r }} = bitcast<f32>(peak{{ r }}.y);
        let weights{{ r }} = exp(vec4f({% for c in keys %}lead(slope{{ r }}, score{{ r }}_{{ c }}, peak_in(peak{{ r }})), {% endfor %}));
        sums{{ r }} = fma(sums{{ r }}, vec3f(decay{{ r }}), {% for c in keys %}{{ " + " if c else "" }}sums_of(row{{ r }}, key{{ c }}.position, weights{{ r }}[{{ c }}]){% endfor %});
        left[{{ r }}][y][x] = bitcast<vec4u>(vec4f({% for c in keys %}value_weight(row{{ r }}, key{{ c }}.position, weights{{ r }}[{{ c }}]), {% endfor %}));
  {% endfor %}
{% endmacro %}

{# Decays one slice of each row's `output`, and adds the step's `recent` to it. #}
{% macro add_recent_to_outputs(s) %}
  {% for r in rows %}
        output{{ r }}_{{ s }} = fma(output{{ r }}_{{ s }}, vec4f(decay{{ r }}), recent{{ s }}_{{ r }});
  {% endfor %}
{% endmacro %}

{# Puts each row's `sums` in `left`. #}
{% macro share_sums() %}
  {% for r in rows %}
    left[{{ r }}][y][x] = bitcast<vec4u>(vec4f(sums{{ r }}, 0.0));
  {% endfor %}
{% endmacro %}

{# Stores each real row's `output`, by the factor and the entry in its line's spare quad. #}
{% macro store_outputs() %}
  {% for r in rows %}
    if y * THREAD_ROWS + {{ r }}u < task.rows {
        // Found by way of its owner, so that it takes no registers during the steps.
        let row = row_of(left[{{ r }}][y][SPARE].y, task.repeat);
        let factor = bitcast<f32>(left[{{ r }}][y][SPARE].x);
        let is_spoiled = (spoiled_rows & {{ 15 * 16 ** r }}u) != 0u;
    {% for s in slices %}
        store_result(task.part, row, {{ s }}u * KEY_THREADS + x, nans_if(is_spoiled, output{{ r }}_{{ s }}), factor);
    {% endfor %}
    }
  {% endfor %}
{% endmacro %}
