// Copies tokens, `[items, rows, columns]`. In padded rows, what is not finite becomes 0.

{% include "runtime/pointwise.wgsl" %}
// For each item: its rows that come before the padding.
{{ param("lengths: array<vec4u, " ~ items ~ ">") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    var is_padded = place.row.z >= params.lengths[place.row.y].x;
{% if "query_mask" in binding %}
    is_padded |= is_zero(query_mask_scalar(query_mask_at(place.row)));
{% endif %}
    let quad = input_quad(input_at(place.row), place.quad, params.shape.w);
    output_store_quad(output_at(place.row), place.quad, params.shape.w, select(quad, finite(quad), is_padded));
}
