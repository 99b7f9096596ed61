// The caller's own functions. They follow the shader as `given_score`, `given_derivative` and
// `given_visible`, and reach their tensors only through `custom_read_<n>` and the conversions below.
{% if "loop_watch" in binding %}

{% include "runtime/loop_watch.wgsl" %}
{% endif %}
{% for n in range(8) %}

{{ param("user_" ~ n ~ ": u32") }}
{{ param("user_dims_" ~ n ~ ": vec4u") }}

fn custom_read_{{ n }}(index: vec4i) -> u32 {
    return custom_read(params.user_{{ n }}, params.user_dims_{{ n }}, index);
}
{% endfor %}

fn custom_read(copy: u32, dims: vec4u, index: vec4i) -> u32 {
    let at = min(vec4u(max(index, vec4i())), dims - 1u);
    return table_word(copy + ((at.x * dims.y + at.y) * dims.z + at.z) * dims.w + at.w);
}

fn custom_f32_of_f32(word: u32) -> f32 {
    return bitcast<f32>(word);
}

// For flags and bytes, whose copies are f32.
fn custom_i32_of_f32(word: u32) -> i32 {
    return i32(bitcast<f32>(word));
}

fn custom_i32_of_i32(word: u32) -> i32 {
    return bitcast<i32>(word);
}
{% if may_misread %}

// Whether the caller's latest function has read an integer as another number.
var<private> has_misread: bool = false;

fn spoiled_if_misread(score: f32) -> f32 {
    return nan_if(has_misread, score);
}

fn custom_is_rounded(magnitude: u32) -> bool {
    return countLeadingZeros(magnitude) + countTrailingZeros(magnitude) < 8u;
}

fn custom_f32_of_i32(word: u32) -> f32 {
    has_misread |= custom_is_rounded(select(word, 0u - word, word >= 0x80000000u));
    return f32(bitcast<i32>(word));
}

fn custom_f32_of_u32(word: u32) -> f32 {
    has_misread |= custom_is_rounded(word);
    return f32(word);
}

fn custom_i32_of_u32(word: u32) -> i32 {
    has_misread |= word >= 0x80000000u;
    return bitcast<i32>(word);
}
{% endif %}

fn custom_outer(pair: Pair, score: f32) -> f32 {
    return given_score(score, i32(pair.row.item), i32(pair.row.head), bitcast<i32>(pair.row.position), i32(pair.key.position));
}

fn custom_outer_derivative(pair: Pair, score: f32) -> f32 {
    return given_derivative(score, i32(pair.row.item), i32(pair.row.head), bitcast<i32>(pair.row.position), i32(pair.key.position));
}

fn custom_visible(row: Row, position: u32) -> bool {
    return given_visible(i32(row.item), i32(row.head), bitcast<i32>(row.position), i32(position));
}
