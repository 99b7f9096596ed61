// What both kernels of `output = scale · input · weightᵀ + bias` share.

{% set is_joint = is_joint | default(false) %}
{% set may_add = may_add | default(false) %}
{% include "runtime/tensors.wgsl" %}
{% include "ops/adding.wgsl" %}
{{ param("scale: f32") }}
// The three axes of rows, and the columns.
{{ param("shape: vec4u") }}
{{ param("rows: u32") }}
{{ param("inner: u32") }}
// Whether earlier dispatches have summed a part of the inner axis.
{{ param("continues: u32") }}
// Three maps of one input may have their outputs side by side. Where each starts, and how many it has.
{{ param("starts: vec4u") }}
{{ param("sizes: vec4u") }}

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

fn map_of(column: u32) -> u32 {
    return u32(column >= params.starts.y) + u32(column >= params.starts.z);
}

{% for suffix in ["", "_1", "_2"] if is_joint or not suffix %}
// Where the weights of an output column start. A column past its map's last stands for that one.
fn weight{{ suffix }}_line(column: u32) -> u32 {
  {% if is_joint %}
    let own = min(column - params.starts[{{ loop.index0 }}], params.sizes[{{ loop.index0 }}] - 1u);
  {% else %}
    let own = min(column, params.shape.w - 1u);
  {% endif %}
    return weight{{ suffix }}_at(vec4u(0u, 0u, own, 0u));
}

{% endfor %}
fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
{% if is_joint %}
    var start = vec4f();
  {% for map in range(3) %}
    {% set bias = ["bias", "bias_1", "bias_2"][map] %}
    {% if bias in binding %}
    if map_of(4u * column_quad) == {{ map }}u {
        start = {{ bias }}_quad({{ bias }}_at(vec4u()), column_quad - params.starts[{{ map }}] / 4u, params.sizes[{{ map }}]);
    }
    {% endif %}
  {% endfor %}
{% elif "bias" in binding %}
    var start = bias_quad(bias_at(vec4u()), column_quad, params.shape.w);
{% else %}
    var start = vec4f();
{% endif %}
{% if may_add %}
    start = select(start, vec4f(), params.continues != 0u);
{% endif %}
    {{ "deliver" if may_add else "output_store_quad" }}(row.output, column_quad, params.shape.w, start + sums * params.scale);
}
