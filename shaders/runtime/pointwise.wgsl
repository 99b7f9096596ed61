// For shaders in which each thread writes one quad of a block of `params.shape`.

{% include "runtime/tensors.wgsl" %}
{{ param("shape: vec4u") }}

struct Place {
    // The index of the row's first element.
    row: vec4u,
    quad: u32,
}

fn row_at(row: u32) -> vec4u {
    let plane = row / params.shape.z;
    let item = plane / params.shape.y;
    return vec4u(item, plane - item * params.shape.y, row - plane * params.shape.z, 0u);
}

fn place_of(invocation: vec3u) -> Place {
    let thread = thread_index(invocation);
    let row = thread / quads_of(params.shape.w);
    return Place(row_at(row), thread - row * quads_of(params.shape.w));
}

fn is_inside(place: Place) -> bool {
    return place.row.x < params.shape.x;
}
