// For `selection/steps.wgsl`: a tile of a cohort's rows, which walks the keys that its list names.

// The quad of the dispatch's tiles. Each has the word of its entries, their number, its cohort and its first part.
{{ param("row_tiles: u32") }}
{{ param("tasks_a_tile: u32") }}
// What earlier dispatches had of each tile: the tasks on this chunk, and the parts.
{{ param("first_task: u32") }}
{{ param("first_part: u32") }}
// Whether parts are counted for each row, as in the forward pass, and not for each task.
{{ param("takes_row_parts: u32") }}

struct Tile {
    whole: vec2u,
}

fn errand_of(sheet: u32, task: u32) -> Errand {
    let number = task % params.tasks_a_tile;
    let tile = schedule_quad(params.row_tiles + task / params.tasks_a_tile);
    let list = list_at(sheet, tile.z);
    let walked = load_quad(list).yz;
    let first_step = walked.x / STEP_KEYS + (params.first_task + number) * params.task_steps;
    let part = select(task, tile.w + params.first_part + number, params.takes_row_parts != 0u);
    return Errand(4u * (list + 1u), walked, first_step, tile.x, tile.y, part, number, params.tasks_a_tile, Tile(cohort_of(tile.z).whole));
}

fn position_at(errand: Errand, index: u32) -> u32 {
    return selection[errand.list + index / params.block_keys] * params.block_keys + index % params.block_keys;
}

fn is_whole(errand: Errand, step: Step) -> bool {
    return (step.first >= errand.tile.whole.x) & (step.last < errand.tile.whole.y);
}

// A bit for each of some keys of the step, set if one of the tile's rows sees it.
fn seen_by(errand: Errand, step: Step, line: u32, others: vec2u) -> u32 {
    let keys = open_keys_of(schedule_word(errand.members + line));
    var bits = 0u;
    for (var other = others.x; other < others.y; other++) {
        bits |= u32(is_open(keys, position_in(errand, step, other))) << (other - others.x);
    }
    return bits;
}
