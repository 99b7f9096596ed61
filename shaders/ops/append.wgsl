// Copies rows into a cache. Each batch item has its own.

{% include "runtime/pointwise.wgsl" %}
// For each item: the first row to read, the first slot to write, and the number of rows.
{{ param("transfers: array<vec4u, " ~ items ~ ">") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let transfer = params.transfers[place.row.x];
    if place.row.z < transfer.z {
        let value = input_quad(input_at(place.row + vec4u(0u, 0u, transfer.x, 0u)), place.quad, params.shape.w);
        output_store_quad(output_at(place.row + vec4u(0u, 0u, transfer.y, 0u)), place.quad, params.shape.w, value);
    }
}
