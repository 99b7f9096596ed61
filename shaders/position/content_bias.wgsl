// Copies Transformer-XL's content bias beside the terms, since kernels have no binding to spare.

{% include "common/band.wgsl" %}
{% include "common/terms.wgsl" %}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let index = thread_index(invocation);
    let quads = quads_of(params.head_size);
    if index < params.heads * quads {
        let row = xl_content_bias_at(vec4u(0u, 0u, index / quads, 0u));
        terms[index] = bitcast<vec4u>(xl_content_bias_quad(row, index % quads, params.head_size));
    }
}
