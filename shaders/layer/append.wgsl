// Copies a run of rows into a cache. Each batch item has its own run.

struct Params {
    shape: vec4u,
    // For each item: the first row to read, the first slot to write, and the number of rows.
    runs: array<vec4u, {{ items }}>,
}

{% include "common/pointwise.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let place = place_of(invocation);
    if !is_inside(place) {
        return;
    }
    let run = params.runs[place.row.x];
    if place.row.z < run.z {
        let value = input_quad(input_at(place.row + vec4u(0u, 0u, run.x, 0u)), place.quad, params.shape.w);
        output_store_quad(output_at(place.row + vec4u(0u, 0u, run.y, 0u)), place.quad, params.shape.w, value);
    }
}
