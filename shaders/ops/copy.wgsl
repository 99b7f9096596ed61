// Copies a tensor to other strides or another element type.

{% include "runtime/pointwise.wgsl" %}
{% include "ops/adding.wgsl" %}
{{ param("scale: f32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if is_inside(place) {
        let value = input_quad(input_at(place.row), place.quad, params.shape.w);
        // A product would flush what is subnormal.
        deliver(output_at(place.row), place.quad, params.shape.w, select(value * params.scale, value, params.scale == 1.0));
    }
}
