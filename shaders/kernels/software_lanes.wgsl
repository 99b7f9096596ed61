{# How the software kernels load, and reach their unrolled variables. #}

{# Defines `<tensor><key>_<quad>` for each of `<sources><key>`. Lanes that share load one quad each,
   from their `fetched`, and pass it round. The reader may take a flag too: `<flags>` or `<flags><key>`. #}
{% macro load(tensor, reader, quads, sources, flags="") %}
  {% if shares_loads %}
        let fetched_{{ tensor }}{{ quads[0] }} = {{ reader }}(fetched, {{ quads[0] }}u + lane / STEP_KEYS{{ ", &" ~ flags if flags else "" }});
  {% endif %}
  {% for c in range(step_keys) %}
    {% for d in quads %}
      {% if shares_loads %}
        let {{ tensor }}{{ c }}_{{ d }} = subgroupShuffle(fetched_{{ tensor }}{{ quads[0] }}, {{ loop.index0 * step_keys + c }}u);
      {% else %}
        let {{ tensor }}{{ c }}_{{ d }} = {{ reader }}({{ sources }}{{ c }}, {{ d }}u{{ ", &" ~ flags ~ c if flags else "" }});
      {% endif %}
    {% endfor %}
  {% endfor %}
{% endmacro %}

{# In `row_by_row`, copies `<name><row><suffix>` to `<name><suffix>`, or back. #}
{% macro pick(name, suffix="") %}
        var {{ name }}{{ suffix }} = {{ name }}0{{ suffix }};
  {% for r in range(1, thread_rows) %}
        if turn == {{ r }}u { {{ name }}{{ suffix }} = {{ name }}{{ r }}{{ suffix }}; }
  {% endfor %}
{% endmacro %}
{% macro put(name, suffix) %}
  {% for r in range(thread_rows) %}
        if turn == {{ r }}u { {{ name }}{{ r }}{{ suffix }} = {{ name }}{{ suffix }}; }
  {% endfor %}
{% endmacro %}

{# Runs its block for each of the thread's rows, with `turn` and `<name>` defined. Unrolled, the loads
   and stores in it would take long to compile, and cost time even in a branch that no lane takes.
   Mesa would unroll it too, if its bound were a constant. #}
{% macro row_by_row(name) %}
    var turn = 0u;
    loop {
{{ pick(name) -}}
{{ caller() -}}
        turn++;
        if first_row + turn >= end_row { break; }
    }
{% endmacro %}
