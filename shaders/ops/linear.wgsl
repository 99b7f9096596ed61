// What both kernels of `output = input · weightᵀ + bias` share.

{% include "runtime/tensors.wgsl" %}
// The three axes of rows, and the columns.
{{ param("shape: vec4u") }}
{{ param("rows: u32") }}
{{ param("inner: u32") }}
// Whether earlier dispatches have summed a part of the inner axis.
{{ param("continues: u32") }}

// Where a row starts in each tensor.
struct Row {
    input: u32,
    output: u32,
}

fn row_of(row: u32) -> Row {
    let plane = row / params.shape.z;
    let item = plane / params.shape.y;
    let index = vec4u(item, plane - item * params.shape.y, row - plane * params.shape.z, 0u);
    return Row(input_at(index), output_at(index));
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return input_quad(row.input, quad, params.inner);
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
{% if binding.bias is defined %}
    var start = bias_quad(bias_at(vec4u()), column_quad, params.shape.w);
{% else %}
    var start = vec4f();
{% endif %}
{% if accumulates %}
    if params.continues != 0u {
        let at = row.output + min(4u * column_quad + vec4u(0u, 1u, 2u, 3u), vec4u(params.shape.w - 1u));
        start = vec4f(output[at.x], output[at.y], output[at.z], output[at.w]);
    }
{% endif %}
    output_store_quad(row.output, column_quad, params.shape.w, start + sums);
}
