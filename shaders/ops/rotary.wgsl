// Rotary embeddings on rows of consecutive positions, or of those that the caller gives.

{% include "runtime/pointwise.wgsl" %}
{% include "ops/turning.wgsl" %}
// For each item: the low and the high word of the first row's position.
{{ param("positions: array<vec4u, " ~ items ~ ">") }}

@group(0) @binding({{ binding.table }}) var<storage, read> table: array<vec4u>;
// For each item, row and axis, if `has_rows`.
@group(0) @binding({{ binding.by_row }}) var<storage, read> by_row: array<vec2u>;
{{ param("has_rows: u32") }}

// `at` counts the rows of all items.
fn position_on(at: u32, axis: u32) -> vec2u {
    if params.has_rows != 0u {
        return by_row[at * {{ axes }}u + axis];
    }
    let start = params.positions[at / params.shape.z];
    let low = start.x + at % params.shape.z;
    return vec2u(low, start.y + u32(low < start.x));
}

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
    let at = place.row.x * params.shape.z + place.row.z;
    output_store_quad(output_at(place.row), place.quad, params.shape.w, turned(own, partner, place.quad, at));
}
