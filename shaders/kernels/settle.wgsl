{# Applies `hidden_unless` to each `score<row>_<key>`, for four keys. `visible` has four bits for each
   of the rows, and then says which pairs are seen. The usual step pays one addition for each pair. #}
{% macro settle(rows, visible) %}
        if ({{ visible }} != ALL_VISIBLE) | is_wild({% for r in rows %}{{ " + " if loop.index0 else "" }}{% for c in range(4) %}{{ " + " if c else "" }}abs(score{{ r }}_{{ c }}.value){% endfor %}{% endfor %}) {
  {% for r in rows %}
    {% set first = 4 * loop.index0 %}
    {% for c in range(4) %}
            score{{ r }}_{{ c }} = hidden_unless(score{{ r }}_{{ c }}, is_set({{ visible }}, {{ first + c }}u));
    {% endfor %}
  {% endfor %}
  {% if terms_may_hide %}
            // Shifted in one by one, since a constant for each bit would take a register.
            var seen = 0u;
    {% for r in rows | reverse %}
      {% for c in range(4) | reverse %}
            seen = 2u * seen + u32(!is_hidden(score{{ r }}_{{ c }}.value));
      {% endfor %}
    {% endfor %}
            {{ visible }} = seen;
  {% endif %}
        }
{%- endmacro %}
