// Rotary embeddings on rows of consecutive positions.

{% include "runtime/pointwise.wgsl" %}
{% include "ops/turning.wgsl" %}
// For each item: the low and the high word of the first row's position.
{{ param("positions: array<vec4u, " ~ items ~ ">") }}

@group(0) @binding({{ binding.table }}) var<storage, read> table: array<vec4u>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let own = input_quad(input_at(place.row), place.quad, params.shape.w);
{% if is_interleaved %}
    let partner = own.yxwz;
{% elif in_quads %}
    let rotated = params.rotated;
    let partner = input_quad(input_at(place.row), (place.quad + rotated / 8u) % (rotated / 4u), rotated);
{% else %}
    let partners = partners_of(place.quad);
    let partner = vec4f({% for n in range(4) %}input_scalar(input_at(vec4u(place.row.xyz, partners[{{ n }}]))), {% endfor %});
{% endif %}
    let start = params.positions[place.row.x];
    let low = start.x + place.row.z;
    let position = vec2u(low, start.y + u32(low < start.x));
    output_store_quad(output_at(place.row), place.quad, params.shape.w, turned(own, partner, place.quad, position));
}
