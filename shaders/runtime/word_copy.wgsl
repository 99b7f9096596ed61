// Copies 32-bit integers. Their bits would not survive as floats, which drivers may flush or tidy.

{% include "runtime/pointwise.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    for (var column = 4u * place.quad; column < min(4u * place.quad + 4u, params.shape.w); column++) {
        let index = vec4u(place.row.xyz, column);
        atomicStore(&output[output_at(index)], input[input_at(index)]);
    }
}
