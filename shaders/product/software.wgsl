// For software drivers: each of eight lanes sums its own rows over all the tile's columns.
// Loads are slow there, so lanes that can shuffle each load one column in eight.
{% set rows, column_quads = range(thread_rows), range(columns // 4) %}

const THREAD_ROWS = {{ thread_rows }}u;

@compute @workgroup_size(8)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin({{ "subgroup_invocation_id" if shares_loads else "local_invocation_index" }}) lane: u32,
) {
    let size = product_size();
    let column_blocks = (size.columns + COLUMNS - 1u) / COLUMNS;
    let tile = params.first_workgroup + workgroup.x;
    let block = block_of(tile / column_blocks);
    let first_column = tile % column_blocks * COLUMNS;
    let first_row = lane * THREAD_ROWS;
{% for r in rows %}
    let row{{ r }} = block_row(block, min(first_row + {{ r }}u, block.rows - 1u));
  {% for n in column_quads %}
    var sums{{ r }}_{{ n }} = vec4f();
  {% endfor %}
{% endfor %}

    var quad = 0u;
    loop {
{% if shifts_rows %}
        let shift = row_shift(block, quad);
{% endif %}
{% for r in rows %}
        let left{{ r }} = left_quad(row{{ r }}, quad){{ " + shift" if shifts_rows else "" }};
{% endfor %}
{% for n in column_quads %}
  {% if shares_loads and n is even %}
        let own{{ n // 2 }} = right_quad(block, min(first_column + {{ 4 * n }}u + lane, size.columns - 1u), quad);
  {% endif %}
        let right{{ n }} = mat4x4f(
  {% for c in range(4 * n, 4 * n + 4) %}
    {% if shares_loads %}
            subgroupShuffle(own{{ n // 2 }}, {{ c % 8 }}u),
    {% else %}
            right_quad(block, min(first_column + {{ c }}u, size.columns - 1u), quad),
    {% endif %}
  {% endfor %}
        );
  {% for r in rows %}
        sums{{ r }}_{{ n }} += left{{ r }} * right{{ n }};
  {% endfor %}
{% endfor %}
        quad++;
        if 4u * quad >= size.inner { break; }
    }

{% for r in rows %}
  {% for n in column_quads %}
    if (first_row + {{ r }}u < block.rows) & (first_column + {{ 4 * n }}u < size.columns) {
        store_sums(row{{ r }}, first_column / 4u + {{ n }}u, sums{{ r }}_{{ n }});
    }
  {% endfor %}
{% endfor %}
}
