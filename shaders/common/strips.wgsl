// A band's rows as the blocks of a matrix product. The rows of a block have one item and head.

{% include "common/band.wgsl" %}
{% include "common/product.wgsl" %}

struct Block {
    first_entry: u32,
    rows: u32,
    // The slots that hold keys.
    filled: u32,
    repeat: u32,
    first: Row,
    key_head: vec4u,
}

fn block_of(index: u32) -> Block {
    let repeat = index / params.table_length;
    let strip = schedule_quad(params.table + index % params.table_length);
    let first = row_of(strip.x, repeat);
    return Block(strip.x, strip.y, strip.z, repeat, first, key_head_index(first));
}

fn block_row(block: Block, row: u32) -> Row {
    return row_of(block.first_entry + row, block.repeat);
}
