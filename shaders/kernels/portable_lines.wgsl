// How the portable kernels multiply. Both factors pass through workgroup memory, which takes eight
// quads of the inner axis at a time. The arrays are nested, since wgpu clamps every index that is
// not a constant.

const THREAD_ROWS = {{ thread_rows }}u;
const KEY_THREADS = {{ key_threads }}u;
// A line's spare quad puts the next line in other banks.
const SPARE = KEY_THREADS;

// A line for each row.
var<workgroup> left: array<array<array<vec4u, KEY_THREADS + 1u>, 8>, THREAD_ROWS>;
// By key of a quad of keys. Then keys go by their quad and x, and values by quad of keys and x.
var<workgroup> right: array<array<array<vec4f, KEY_THREADS + 1u>, 8>, 4>;

{# Fills `right[c][line][column]` from its block, once all threads have read what was there. Loads
   that start before that hide some of their wait, but only large threads have the registers. #}
{% macro fetch(line, column) %}
  {% for c in range(4) if thread_rows > 4 %}
            let loaded{{ c }} = {{ caller(c) }};
  {% endfor %}
            workgroupBarrier();
  {% for c in range(4) %}
            right[{{ c }}][{{ line }}][{{ column }}] = {{ "loaded" ~ c if thread_rows > 4 else caller(c) }};
  {% endfor %}
{% endmacro %}

{% macro multiply_quad(add, sums, first, quad) %}
                let lines = mat4x4f({% for c in range(4) %}right[{{ c }}][{{ quad }}][x], {% endfor %});
  {% for r in range(thread_rows) %}
                {{ sums }}{{ r }} = {{ add }}({{ sums }}{{ r }}, bitcast<vec4f>(left[{{ r }}][y][{{ first }} + {{ quad }}]), lines);
  {% endfor %}
{% endmacro %}

{# Adds to `<sums><row>` the product of the fetched quads `0..quads`, and `left`'s from `first`. The
   other quads add nothing. #}
{% macro multiply(add, sums, first, quads) %}
  {% for quad in range(8) if unrolls %}
            {
{{ multiply_quad(add, sums, first, quad ~ "u") }}
            }
  {% else %}
            for (var quad = 0u; quad < min({{ quads }}, 8u); quad++) {
{{ multiply_quad(add, sums, first, "quad") }}
            }
  {% endfor %}
{%- endmacro %}
