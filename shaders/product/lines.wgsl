{# Arrays in workgroup memory that hold matrices. See `product/cooperative.wgsl`. #}

{# Declares `name`, with `<name>_get` and `<name>_set` in f32, and `<name>_put` in its own type. #}
{% macro lines(name, element, quads) %}
// Lines are padded, so that neighbouring ones start in different banks.
  {% if in_quads %}
var<workgroup> {{ name }}: array<vec4<{{ element }}>, {{ quads }}>;

fn {{ name }}_get(at: u32) -> vec4f {
    return vec4f({{ name }}[at]);
}

fn {{ name }}_put(at: u32, value: vec4<{{ element }}>) {
    {{ name }}[at] = value;
}
  {% else %}
var<workgroup> {{ name }}: array<{{ element }}, {{ 4 * quads }}>;

fn {{ name }}_get(at: u32) -> vec4f {
    return vec4f({% for n in range(4) %}f32({{ name }}[4u * at + {{ n }}u]), {% endfor %});
}

fn {{ name }}_put(at: u32, value: vec4<{{ element }}>) {
    {% for n in range(4) %}
    {{ name }}[4u * at + {{ n }}u] = value[{{ n }}];
    {% endfor %}
}
  {% endif %}

fn {{ name }}_set(at: u32, value: vec4f) {
    {{ name }}_put(at, vec4<{{ element }}>(value));
}
{% endmacro %}

{# The arguments that load or store the square at a line and a quad. Lines are `pitch` quads apart. #}
{% macro square(name, pitch, line, quad) -%}
{% set unit = 1 if in_quads else 4 -%}
&{{ name }}[({{ line }}) * {{ pitch * unit }}u + {{ quad * unit }}u], {{ pitch * unit }}u
{%- endmacro %}
