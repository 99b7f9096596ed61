{# The parts of `backward/software.wgsl` that are unrolled over a lane's lines and a step's others.
   A pair's variables end in `<line>_<other>`. #}

{% from "kernels/software_lanes.wgsl" import load, pick, put, row_by_row %}
{% set lines, others = range(thread_rows), range(step_keys) %}
{% set quads = {"head": range(head_quads), "value": range(value_quads)} %}
{% set summed = (["head"] if sums_heads else []) + (["value"] if sums_values else []) %}
{% set quads_a_load = 8 // step_keys if shares_loads else 1 %}

{# Defines each line's `own`, loads its vectors, and starts its `tallies` and sums at zero. #}
{% macro hold_own_side() %}
  {% for r in lines %}
    let own{{ r }} = own_of(task, first_row + {{ r }}u);
    var tallies{{ r }} = vec4f();
    {% for vector in quads %}
      {% for d in quads[vector] %}
    var own_{{ vector }}{{ r }}_{{ d }} = vec4f();
        {% if vector in summed %}
    var {{ vector }}_sums{{ r }}_{{ d }} = vec4f();
        {% endif %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
    {
  {% call row_by_row("own") %}
    {% for vector in quads %}
      {% for d in quads[vector] %}
        let own_{{ vector }}_{{ d }} = own_{{ vector }}(own, {{ d }}u);
      {% endfor %}
    {% endfor %}
    {% for vector in quads %}
      {% for d in quads[vector] %}
{{ put("own_" ~ vector, "_" ~ d) -}}
      {% endfor %}
    {% endfor %}
  {% endcall %}
    }
{% endmacro %}

{# Defines `other<other>` for the step. #}
{% macro find_others() %}
  {% if shares_loads %}
        let fetched = other_in(task, step, lane % STEP_KEYS);
  {% endif %}
  {% for c in others %}
        let other{{ c }} = {{ "shuffled(fetched, " if shares_loads else "other_in(task, step, " }}{{ c }}u);
  {% endfor %}
{% endmacro %}

{# Loads one of the others' vectors, and defines each pair's `<vector>_product`. #}
{% macro multiply(vector) %}
  {% for batch in quads[vector] | batch(quads_a_load) %}
{{ load(vector, "other_" ~ vector, batch, "other") -}}
    {% for c in others %}
      {% for r in lines %}
        {% for d in batch %}
          {% set so_far = vector ~ "_product" ~ r ~ "_" ~ c %}
          {% if d == 0 %}
        var {{ so_far }} = dot(own_{{ vector }}{{ r }}_0, {{ vector }}{{ c }}_0);
          {% else %}
        {{ so_far }} = add_dot({{ so_far }}, own_{{ vector }}{{ r }}_{{ d }}, {{ vector }}{{ c }}_{{ d }});
          {% endif %}
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Defines each pair's `sides`, and its `term` as if it lay beyond the tables. Sets `is_near` if one does not. #}
{% macro take_terms_from_ends() %}
  {% for r in lines %}
    {% for c in others %}
      {% set at = r ~ "_" ~ c %}
        let sides{{ at }} = sides_of(own{{ r }}, other{{ c }});
      {% if table_hooks %}
        let ends{{ at }} = ends_at(distance_of(sides{{ at }}.row.row, sides{{ at }}.key.key.position));
        is_near |= !any(ends{{ at }});
        var term{{ at }} = select(sides{{ at }}.row.ends.y, sides{{ at }}.row.ends.x, ends{{ at }}.x);
      {% else %}
        let term{{ at }} = 0.0;
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Replaces each pair's `term` with what the tables have. #}
{% macro look_up_terms() %}
  {% call row_by_row("own") %}
    {% for c in others %}
        let term_{{ c }} = pair_in(sides_of(own, other{{ c }}), 0.0).looked_up;
{{ put("term", "_" ~ c) -}}
    {% endfor %}
  {% endcall %}
{% endmacro %}

{# Defines each pair's `gradients`, and adds them to its line's `tallies`. #}
{% macro find_gradients() %}
  {% for r in lines %}
    {% for c in others %}
      {% set at = r ~ "_" ~ c %}
        let pair{{ at }} = Pair(sides{{ at }}.row.row, key_in(sides{{ at }}, step.log_count), term{{ at }});
        let gradients{{ at }} = gradients_in(sides{{ at }}, pair{{ at }}, head_product{{ at }}, value_product{{ at }}, is_set(mask, {{ r * step_keys + c }}u));
      {% if tally_gradients_hooks %}
        tallies{{ r }} += tallies_of(pair{{ at }}, gradients{{ at }});
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Shows each pair's `gradients` to the terms. #}
{% macro keep_gradients() %}
  {% call row_by_row("own") %}
    {% for c in others %}
{{ pick("gradients", "_" ~ c) -}}
        keep_gradients(own.row, other{{ c }}.key, gradients_{{ c }});
    {% endfor %}
  {% endcall %}
{% endmacro %}

{# Adds the others' vectors to each line's sums, weighed by the pairs' `gradients`. #}
{% macro add_to_sums() %}
  {% for vector in summed %}
    {% set factor = "product" if vector == "head" else "weight" %}
    {% for d in quads[vector] %}
      {% for r in lines %}
        {% for c in others %}
        {{ vector }}_sums{{ r }}_{{ d }} = fma(vec4f(gradients{{ r }}_{{ c }}.{{ factor }}), {{ vector }}{{ c }}_{{ d }}, {{ vector }}_sums{{ r }}_{{ d }});
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# Stores each real line's sums and `tallies`. #}
{% macro store_lines() %}
  {% call row_by_row("tallies") %}
    {% for vector in summed %}
      {% for d in quads[vector] %}
{{ pick(vector ~ "_sums", "_" ~ d) -}}
      {% endfor %}
    {% endfor %}
        if first_row < end_row {
            let head = line_at(task.repeat, task.part, first_row + turn);
            let value = head + params.later_quad;
    {% for vector in summed %}
      {% for d in quads[vector] %}
            store_sums({{ vector }}, {{ d }}u, {{ vector }}_size(), {{ vector }}_sums_{{ d }});
      {% endfor %}
    {% endfor %}
    {% if tally_gradients_hooks %}
            store_sums(value, 0u, 4u, tallies);
    {% endif %}
        }
  {% endcall %}
{% endmacro %}
