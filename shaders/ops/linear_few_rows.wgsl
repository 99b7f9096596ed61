// A linear layer on a few rows, whose cost is that of reading the weights.
//
// A workgroup takes a few columns, so that even a small layer fills a GPU. Its threads divide the
// inner axis: neighbours read neighbouring quads, and each weight is read once for all `ROWS` rows.
{% set rows, column_quads = block_rows, columns // 4 %}
{% set each_row, each_quad = range(rows), range(column_quads) %}

{% include "ops/linear.wgsl" %}
{% include "runtime/multiply.wgsl" %}

const LANES = {{ lanes }}u;
const ROWS = {{ rows }}u;
const COLUMN_QUADS = {{ column_quads }}u;
// One more than the lanes, so that neighbouring sums lie in different banks.
const PITCH = LANES + 1u;

var<workgroup> shares: array<vec4f, ROWS * COLUMN_QUADS * PITCH>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) workgroup: vec3u, @builtin(local_invocation_index) lane: u32) {
    let column_blocks = (quads_of(params.shape.w) + COLUMN_QUADS - 1u) / COLUMN_QUADS;
    let tile = params.first_workgroup + workgroup.x;
    let first_row = tile / column_blocks * ROWS;
    let first_quad = tile % column_blocks * COLUMN_QUADS;
{% for r in each_row %}
    let row{{ r }} = row_of(min(first_row + {{ r }}u, params.rows - 1u));
  {% for n in each_quad %}
    var sums{{ r }}_{{ n }} = vec4f();
  {% endfor %}
{% endfor %}

{% for weight in ["weight", "weight_1", "weight_2"] if weight in binding %}
  {% for c in range(4 * column_quads) %}
    let {{ weight }}_line{{ c }} = {{ weight }}_line(4u * first_quad + {{ c }}u);
  {% endfor %}
  {% if is_joint %}
    let {{ weight }}_quads = select(0u, quads_of(params.inner), map_of(4u * first_quad) == {{ loop.index0 }}u);
  {% else %}
    let {{ weight }}_quads = quads_of(params.inner);
  {% endif %}
    for (var quad = lane; quad < {{ weight }}_quads; quad += LANES) {
  {% for r in each_row %}
        let left{{ r }} = left_quad(row{{ r }}, quad);
  {% endfor %}
  {% for n in each_quad %}
        let right{{ n }} = mat4x4f(
    {% for c in range(4 * n, 4 * n + 4) %}
            {{ weight }}_quad({{ weight }}_line{{ c }}, quad, params.inner),
    {% endfor %}
        );
    {% for r in each_row %}
        sums{{ r }}_{{ n }} = add_dots(sums{{ r }}_{{ n }}, left{{ r }}, right{{ n }});
    {% endfor %}
  {% endfor %}
    }
{% endfor %}

{% for r in each_row %}
  {% for n in each_quad %}
    shares[{{ r * column_quads + n }}u * PITCH + lane] = sums{{ r }}_{{ n }};
  {% endfor %}
{% endfor %}
    workgroupBarrier();
{% set summed_lanes = [lanes, 16] | min %}
{% if summed_lanes < lanes %}
    // Many shares are summed as a tree, whose first level leaves its sums in the first of them.
    for (var index = lane; index < ROWS * COLUMN_QUADS * {{ summed_lanes }}u; index += LANES) {
        let first = index / {{ summed_lanes }}u * PITCH + index % {{ summed_lanes }}u;
        shares[first] += {% for n in range(summed_lanes, lanes, summed_lanes) %}{{ " + " if loop.index0 else "" }}shares[first + {{ n }}u]{% endfor %};
    }
    workgroupBarrier();
{% endif %}
    for (var sum = lane; sum < ROWS * COLUMN_QUADS; sum += LANES) {
        var total = vec4f();
        for (var share = 0u; share < {{ summed_lanes }}u; share++) {
            total += shares[sum * PITCH + share];
        }
        let row = first_row + sum / COLUMN_QUADS;
        let column_quad = first_quad + sum % COLUMN_QUADS;
        if (row < params.rows) & (4u * column_quad < params.shape.w) {
            store_sums(row_of(row), column_quad, total);
        }
    }
}
