// For shaders in which each thread writes one quad of a block of `params.shape`.

{% include "runtime/tensors.wgsl" %}
{{ param("shape: vec4u") }}

struct Place {
    // The index of the row's first element.
    row: vec4u,
    quad: u32,
}

fn place_of(invocation: vec3u) -> Place {
    let thread = thread_index(invocation);
    let row = thread / quads_of(params.shape.w);
    let plane = row / params.shape.z;
    let item = plane / params.shape.y;
    let index = vec4u(item, plane - item * params.shape.y, row - plane * params.shape.z, 0u);
    return Place(index, thread - row * quads_of(params.shape.w));
}

fn is_inside(place: Place) -> bool {
    return place.row.x < params.shape.x;
}
