// Adds what a wave's tasks have left for each row or key to a tensor, always in the same order.

{% include "band/rows.wgsl" %}
{% include "backward/sums.wgsl" %}
// The quad of the wave's tiles. Each has the word of its members, their number, and its tasks' parts.
{{ param("tiles: u32") }}
{{ param("tile_count: u32") }}
// The part of each line that the dispatch takes.
{{ param("first_quad: u32") }}
{{ param("columns: u32") }}
// The threads that share one line's quads.
{{ param("line_threads: u32") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let lines = thread_index(invocation) / params.line_threads;
    let tiles = lines / params.task_lines;
    let line = lines - tiles * params.task_lines;
    let repeat = tiles / params.tile_count;
    let tile = schedule_quad(sheet_of(repeat) + params.tiles + tiles - repeat * params.tile_count);
    if (line >= tile.y) | (repeat * params.entries >= params.records) {
        return;
    }
    let index = line_index(tile.x, line, repeat);
    let total = totals_at(index);
    var quad = thread_index(invocation) - lines * params.line_threads;
    loop {
        var sums = vec4f();
        var part = tile.z;
        loop {
            sums += load_sums(line_at(repeat, part, line) + params.first_quad + quad);
            part++;
            if part == tile.w { break; }
        }
        totals_add_quad(total, quad, params.columns, {{ "nans_if(is_item_spoiled(index.x), sums)" if spoil_hooks else "sums" }});
        quad += params.line_threads;
        if 4u * quad >= params.columns { break; }
    }
}
