{# Defines a function `name` that joins one value from each thread, by an expression in `a` and `b`. #}
{% macro reduction(name, type, joined) %}
var<workgroup> {{ name }}_values: array<{{ type }}, THREADS>;

fn {{ name }}(thread: u32, slope: f32, own: {{ type }}) -> {{ type }} {
    {{ name }}_values[thread] = own;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            let a = {{ name }}_values[thread];
            let b = {{ name }}_values[thread + half];
            {{ name }}_values[thread] = {{ joined }};
        }
    }
    return workgroupUniformLoad(&{{ name }}_values[0]);
}
{% endmacro %}
