// Fills a result with NaN if `loop_watch.wgsl` has noticed that it is wrong.

{% include "runtime/pointwise.wgsl" %}

@group(0) @binding({{ binding.loop_watch }}) var<storage, read> loop_watch: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if is_inside(place) && loop_watch[0] != 0u {
        output_store_quad(output_at(place.row), place.quad, params.shape.w, vec4f(bitcast<f32>(loop_watch[0])));
    }
}
