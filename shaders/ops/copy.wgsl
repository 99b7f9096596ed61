// Copies a tensor to other strides or another element type.

{% include "runtime/pointwise.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if is_inside(place) {
        let value = input_quad(input_at(place.row), place.quad, params.shape.w);
        output_store_quad(output_at(place.row), place.quad, params.shape.w, value);
    }
}
