// For f16 on tensor cores. Each subgroup sums two squares of rows for all the block's columns, while
// both factors are fetched eight quads of the inner axis at a time.

{% include "product/cooperative.wgsl" %}
{% from "product/lines.wgsl" import lines, square %}
{% set halves, squares, side_quads = range(2), range(columns // side), side // 4 %}
{% set lines_at_once = threads // 8 %}
{% set left_loads, right_loads = range(block_rows // lines_at_once), range(columns // lines_at_once) %}

{{ lines("left", "f16", block_rows * 10) }}
{{ lines("right", "f16", columns * 10) }}
{{ lines("results", "f32", 4 * side * 9) }}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) workgroup: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
) {
    let size = product_size();
    let column_blocks = (size.columns + COLUMNS - 1u) / COLUMNS;
    let tile = params.first_workgroup + workgroup.x;
    let block = block_of(tile / column_blocks);
    let first_column = tile % column_blocks * COLUMNS;
    let strip = subgroup % STRIPS * SIDE;
    // Eight neighbouring threads take eight neighbouring quads of a line.
    let line = thread / 8u;
    let own_quad = thread % 8u;
{% for n in left_loads %}
    let fetched{{ n }} = block_row(block, min(line + {{ n * lines_at_once }}u, block.rows - 1u));
{% endfor %}
{% for h in halves %}
  {% for c in squares %}
    var sums{{ h }}_{{ c }} = Sums();
  {% endfor %}
{% endfor %}

    for (var first = 0u; first < quads_of(size.inner); first += 8u) {
        workgroupBarrier();
{% for n in left_loads %}
        left_set((line + {{ n * lines_at_once }}u) * 10u + own_quad, left_quad(fetched{{ n }}, first + own_quad));
{% endfor %}
{% for n in right_loads %}
        let column{{ n }} = line + {{ n * lines_at_once }}u;
        right_set(column{{ n }} * 10u + own_quad, right_quad(block, min(first_column + column{{ n }}, size.columns - 1u), first + own_quad));
{% endfor %}
        workgroupBarrier();
{% for d in range(32 // side) %}
  {% for h in halves %}
        let left{{ h }}_{{ d }} = coopLoadT<Left>({{ square("left", 10, "strip + " ~ 4 * side * h ~ "u", d * side_quads) }});
  {% endfor %}
  {% for c in squares %}
        let right{{ c }}_{{ d }} = coopLoad<Right>({{ square("right", 10, c * side ~ "u", d * side_quads) }});
    {% for h in halves %}
        sums{{ h }}_{{ c }} = coopMultiplyAdd(left{{ h }}_{{ d }}, right{{ c }}_{{ d }}, sums{{ h }}_{{ c }});
    {% endfor %}
  {% endfor %}
{% endfor %}
    }

{% for h in halves %}
  {% for batch in squares | batch(32 // side) %}
    workgroupBarrier();
    {% for c in batch %}
    coopStoreT(sums{{ h }}_{{ c }}, {{ square("results", 9, "strip", loop.index0 * side_quads) }});
    {% endfor %}
    workgroupBarrier();
    store_results(block, {{ 4 * side * h }}u, first_column / 4u + {{ 8 * loop.index0 }}u + own_quad, thread);
  {% endfor %}
{% endfor %}
}

fn store_results(block: Block, first_row: u32, column_quad: u32, thread: u32) {
    for (var line = thread / 8u; line < STRIPS * SIDE; line += WORKGROUP / 8u) {
        if (first_row + line < block.rows) & (4u * column_quad < product_size().columns) {
            store_sums(block_row(block, first_row + line), column_quad, results_get(line * 9u + thread % 8u));
        }
    }
}
