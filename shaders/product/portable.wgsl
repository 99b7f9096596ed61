// For GPUs. Thread (x, y) sums the rows from `y * THREAD_ROWS`, for the column quads x and
// `x + COLUMN_THREADS`. Both factors pass through workgroup memory, some quads of the inner axis at a
// time. The arrays are nested, since wgpu clamps every index that is not a constant.
{% set column_threads = [columns // 4, 16] | min %}
{% set rows, halves = range(thread_rows), range(columns // 4 // column_threads) %}
{% set depth = 8 if columns == 32 else 4 %}
{% set lines_at_once = 8 * column_threads // depth %}
{% set left_loads = range([8 * thread_rows // lines_at_once, 1] | max) %}

const THREAD_ROWS = {{ thread_rows }}u;
const COLUMN_THREADS = {{ column_threads }}u;
const DEPTH = {{ depth }}u;

// By row of the thread, y, and quad. The spare quad puts neighbouring rows in different banks.
var<workgroup> left: array<array<array<vec4f, DEPTH + 1u>, 8>, THREAD_ROWS>;
// Transposed: by element of the inner quad, inner quad, and column quad.
var<workgroup> right: array<array<array<vec4f, COLUMNS / 4u + 1u>, DEPTH>, 4>;

@compute @workgroup_size(8u * COLUMN_THREADS)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) thread: u32) {
    let size = product_size();
    let column_blocks = (size.columns + COLUMNS - 1u) / COLUMNS;
    let tile = params.first_workgroup + workgroup.x;
    let block = block_of(tile / column_blocks);
    let first_column = tile % column_blocks * COLUMNS;
    let x = thread % COLUMN_THREADS;
    let y = thread / COLUMN_THREADS;
    // When fetching, neighbouring threads read neighbouring quads of one row or column.
    let line = thread / DEPTH;
    let own_quad = thread % DEPTH;
{% for n in left_loads %}
    let fetched{{ n }} = block_row(block, min(line + {{ n * lines_at_once }}u, block.rows - 1u));
{% endfor %}
{% for r in rows %}
  {% for h in halves %}
    var sums{{ r }}_{{ h }} = vec4f();
  {% endfor %}
{% endfor %}

    for (var first = 0u; first < quads_of(size.inner); first += DEPTH) {
        workgroupBarrier();
{% if shifts_rows %}
        let shift = row_shift(block, first + own_quad);
{% endif %}
{% for n in left_loads %}
        let row{{ n }} = line + {{ n * lines_at_once }}u;
        left[row{{ n }} % THREAD_ROWS][row{{ n }} / THREAD_ROWS][own_quad] = left_quad(fetched{{ n }}, first + own_quad){{ " + shift" if shifts_rows else "" }};
{% endfor %}
        if line < COLUMNS / 4u {
            let lines = transpose(mat4x4f(
{% for c in range(4) %}
                right_quad(block, min(first_column + 4u * line + {{ c }}u, size.columns - 1u), first + own_quad),
{% endfor %}
            ));
{% for c in range(4) %}
            right[{{ c }}][own_quad][line] = lines[{{ c }}];
{% endfor %}
        }
        workgroupBarrier();
        for (var quad = 0u; quad < min(DEPTH, quads_of(size.inner) - first); quad++) {
{% for h in halves %}
            let lines{{ h }} = mat4x4f({% for c in range(4) %}right[{{ c }}][quad][x + {{ h * column_threads }}u], {% endfor %});
{% endfor %}
{% for r in rows %}
            let factors{{ r }} = left[{{ r }}][y][quad];
  {% for h in halves %}
            sums{{ r }}_{{ h }} = add_lines(sums{{ r }}_{{ h }}, factors{{ r }}, lines{{ h }});
  {% endfor %}
{% endfor %}
        }
    }

{% for r in rows %}
    if y * THREAD_ROWS + {{ r }}u < block.rows {
        let row = block_row(block, y * THREAD_ROWS + {{ r }}u);
  {% for h in halves %}
        if first_column + 4u * (x + {{ h * column_threads }}u) < size.columns {
            store_sums(row, first_column / 4u + x + {{ h * column_threads }}u, sums{{ r }}_{{ h }});
        }
  {% endfor %}
    }
{% endfor %}
}
