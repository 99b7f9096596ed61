// Biases on a grid: `score += grid_table[h, a + clamp(dy, -a, a), b + clamp(dx, -b, b)]`.

{{ param("grid_table: u32") }}
// For each of the grid's axes, from the last: its length, and how far the table reaches along it.
{{ param("grid_lengths: vec4u") }}
{{ param("grid_reaches: vec4u") }}
// 0 where all heads share one table.
{{ param("grid_head_cells: u32") }}

fn grid_cell(query: u32, key: u32) -> u32 {
    var rest = vec2u(query, key);
    var cell = 0u;
    var pitch = 1u;
{% for axis in range(grid_axes) %}
    {
        let outer = {{ "vec2u()" if loop.last else "rest / params.grid_lengths[" ~ axis ~ "]" }};
        let coordinates = bitcast<vec2i>(rest - outer * params.grid_lengths[{{ axis }}]);
        let reach = i32(params.grid_reaches[{{ axis }}]);
        cell += pitch * u32(reach + clamp(coordinates.y - coordinates.x, -reach, reach));
        pitch *= u32(2 * reach + 1);
        rest = outer;
    }
{% endfor %}
    return cell;
}

fn grid_score(pair: Pair, score: f32) -> f32 {
    let table = params.grid_table + pair.row.head * params.grid_head_cells;
    return score + table_number(table + grid_cell(pair.row.position, pair.key.position));
}

{{ param("grid_gradients: u32") }}

fn grid_keep_gradients(row: Row, key: Key, gradients: Gradients) {
    keep_by_pair(params.grid_gradients, row, key, gradients.score);
}
{% if pass == "fold" %}

{% include "terms/shared/fold.wgsl" %}
{% endif %}
