// Sums groups of neighbours along one axis of a tensor. A group of one copies, and one of none clears.

{% include "runtime/pointwise.wgsl" %}
// 1 on the axis that is summed, which is not the last.
{{ param("axis: vec4u") }}
{{ param("length: u32") }}
{{ param("group: u32") }}
// Whether the sums are added to what the output holds.
{{ param("adds: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let first = dot(place.row, params.axis) * params.group;
    let others = place.row * (1u - params.axis);
    var sum = vec4f();
    for (var index = first; index < min(first + params.group, params.length); index++) {
        sum += input_quad(input_at(others + index * params.axis), place.quad, params.shape.w);
    }
{% if can_add %}
    if params.adds != 0u {
        output_add_quad(output_at(place.row), place.quad, params.shape.w, sum);
        return;
    }
{% endif %}
    output_store_quad(output_at(place.row), place.quad, params.shape.w, sum);
}
