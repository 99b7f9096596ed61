// The caller's own functions. They follow the shader as `given_score`, `given_derivative` and
// `given_visible`, and reach their tensors only through `custom_read_<n>`.
{% if "loop_watch" in binding %}

{% include "runtime/loop_watch.wgsl" %}
{% endif %}
{% for n in range(8) %}

{{ param("user_" ~ n ~ ": u32") }}
{{ param("user_dims_" ~ n ~ ": vec4u") }}

fn custom_read_{{ n }}(index: vec4i) -> f32 {
    return custom_read(params.user_{{ n }}, params.user_dims_{{ n }}, index);
}
{% endfor %}

fn custom_read(copy: u32, dims: vec4u, index: vec4i) -> f32 {
    let at = min(vec4u(max(index, vec4i())), dims - 1u);
    return table_number(copy + ((at.x * dims.y + at.y) * dims.z + at.z) * dims.w + at.w);
}

fn custom_outer(pair: Pair, score: f32) -> f32 {
    return given_score(score, i32(pair.row.item), i32(pair.row.head), bitcast<i32>(pair.row.position), i32(pair.key.position));
}

fn custom_outer_derivative(pair: Pair, score: f32) -> f32 {
    return given_derivative(score, i32(pair.row.item), i32(pair.row.head), bitcast<i32>(pair.row.position), i32(pair.key.position));
}

fn custom_visible(row: Row, position: u32) -> bool {
    return given_visible(i32(row.item), i32(row.head), bitcast<i32>(row.position), i32(position));
}
