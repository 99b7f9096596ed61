// Fills with NaN the results of the sequences whose keys are not all on the device.

{% include "runtime/pointwise.wgsl" %}
{% include "ops/cache/ledger.wgsl" %}
// The block's first mark, and how far apart those of its items and those of its rows lie.
{{ param("marking: vec4u") }}

@group(0) @binding({{ binding.marks }}) var<storage, read> marks: array<vec2u>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if is_inside(place) {
        let is_spoiled = !is_sound(marks[params.marking.x + dot(place.row.xz, params.marking.yz)]);
        if is_spoiled {
            output_store_quad(output_at(place.row), place.quad, params.shape.w, nans_if(is_spoiled, vec4f()));
        }
    }
}
