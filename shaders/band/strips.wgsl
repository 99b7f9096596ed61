// A band's rows as the blocks of a matrix product. The rows of a block have one item and head.

{{ param("strips: u32") }}
{{ param("strip_count: u32") }}

struct Block {
    first_entry: u32,
    rows: u32,
    repeat: u32,
    first: Row,
    map: KeyMap,
}

fn block_of(index: u32) -> Block {
    let repeat = index / params.strip_count;
    let strip = schedule_quad(params.strips + index % params.strip_count);
    let first = row_of(strip.x, repeat);
    return Block(strip.x, strip.y, repeat, first, key_map_of(first));
}

fn block_row(block: Block, row: u32) -> Row {
    return row_of(block.first_entry + row, block.repeat);
}
