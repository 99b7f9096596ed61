// For GPUs: thread (x, y) of 8 × 8 sums column quad x for the rows from `y * THREAD_ROWS`.
// Both factors pass through workgroup memory, eight quads of the inner axis at a time.
{% set rows = range(thread_rows) %}

// One more than the quads of a staged line, so that neighbouring lines lie in different banks.
const PITCH = 9u;

var<workgroup> staged_left: array<vec4f, 8u * THREAD_ROWS * PITCH>;
// Column `4 * x + c` is line `x + 8 * c`, so that neighbouring threads read neighbouring lines.
var<workgroup> staged_right: array<vec4f, COLUMNS * PITCH>;

@compute @workgroup_size(8, 8)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let size = product_size();
    let column_blocks = (size.columns + COLUMNS - 1u) / COLUMNS;
    let tile = dispatch.first_workgroup + workgroup.x;
    let block = block_of(tile / column_blocks);
    let first_column = tile % column_blocks * COLUMNS;
    let first_row = thread.y * THREAD_ROWS;
{% for r in rows %}
    let row{{ r }} = block_row(block, min(first_row + {{ r }}u, block.rows - 1u));
    var sums{{ r }} = vec4f();
{% endfor %}

    for (var first = 0u; first < quads_of(size.inner); first += 8u) {
        workgroupBarrier();
{% for r in rows %}
        staged_left[(first_row + {{ r }}u) * PITCH + thread.x] = left_quad(row{{ r }}, first + thread.x){{ " + row_shift(block, first + thread.x)" if shifts_rows else "" }};
{% endfor %}
{% for c in range(4) %}
        let column{{ c }} = min(first_column + 4u * thread.y + {{ c }}u, size.columns - 1u);
        staged_right[(thread.y + {{ 8 * c }}u) * PITCH + thread.x] = right_quad(block, column{{ c }}, first + thread.x);
{% endfor %}
        workgroupBarrier();
        for (var quad = 0u; quad < 8u; quad += 4u) {
{% for n in range(4) %}
            let right{{ n }} = mat4x4f(
  {% for c in range(4) %}
                staged_right[(thread.x + {{ 8 * c }}u) * PITCH + quad + {{ n }}u],
  {% endfor %}
            );
  {% for r in rows %}
            sums{{ r }} += staged_left[(first_row + {{ r }}u) * PITCH + quad + {{ n }}u] * right{{ n }};
  {% endfor %}
{% endfor %}
        }
    }

{% for r in rows %}
    if (first_row + {{ r }}u < block.rows) & (first_column + 4u * thread.x < size.columns) {
        store_sums(row{{ r }}, first_column / 4u + thread.x, sums{{ r }});
    }
{% endfor %}
}
