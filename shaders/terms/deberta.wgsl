// DeBERTa: the product is `q·k + q·deberta_keys[u] + k·deberta_queries[u]`.

// The word of the schedule at which each distance has its column of the tables. The host found
// those exactly.
{{ param("deberta_columns: u32") }}
// As the tables for each record, with a line for each item, head and seen slot.
{{ param("key_tables: u32") }}

fn deberta_column(distance: i32) -> u32 {
    return schedule_word(params.deberta_columns + distance_cell(0u, distance));
}

fn deberta_cell(query: u32, key: u32) -> u32 {
    return deberta_column(bitcast<i32>(key - query));
}

fn key_line(item: u32, head: u32, slot: u32) -> u32 {
    let plane = (item - params.first_item) * params.heads + head - params.first_head;
    return params.key_tables + pair_cell(plane, slot) * params.table_stride;
}

fn deberta_table(row: Row, distance: i32) -> f32 {
    return table_number(params.distance_tables + row.record * params.table_stride + deberta_column(distance));
}

fn deberta_key_table(row: Row, key: Key, distance: i32) -> f32 {
    return table_number(key_line(row.item, row.head, key.slot) + deberta_column(distance));
}

fn deberta_product(pair: Pair, product: f32) -> f32 {
    return product + pair.looked_up;
}

{{ param("deberta_gradients: u32") }}

fn deberta_keep_gradients(row: Row, key: Key, gradients: Gradients) {
    keep_by_pair(params.deberta_gradients, row, key, gradients.product);
}
{% if pass == "keys" %}

{% include "terms/shared/vectors.wgsl" %}
{% elif pass == "fold" %}

{% include "terms/shared/fold.wgsl" %}
{% elif pass == "queries" %}

// This pass fills each key's table with its product with each position query.

{% include "product/product.wgsl" %}
{{ param("first_column: u32") }}
{{ param("columns: u32") }}
{{ param("first_vector: u32") }}

const BLOCK_ROWS = {{ block_rows }}u;

struct Block {
    item: u32,
    head: u32,
    first_slot: u32,
    rows: u32,
}

struct KeyRow {
    source: Source,
    line: u32,
}

fn product_size() -> ProductSize {
    return ProductSize(params.columns, head_size());
}

fn block_of(index: u32) -> Block {
    let blocks = (params.end_slot - params.first_slot + BLOCK_ROWS - 1u) / BLOCK_ROWS;
    let plane = index / blocks;
    let first = params.first_slot + index % blocks * BLOCK_ROWS;
    return Block(params.first_item + plane / params.heads, params.first_head + plane % params.heads, first, min(BLOCK_ROWS, params.end_slot - first));
}

fn block_row(block: Block, row: u32) -> KeyRow {
    let map = key_map_of(Row(block.item, block.head, 0u, 0u, 0u));
    return KeyRow(source_of(map, block.first_slot + row, true), key_line(block.item, block.head, block.first_slot + row));
}

fn left_quad(row: KeyRow, quad: u32) -> vec4f {
    return key_quad(row.source, quad);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    return vectors_quad(vectors_at(vec4u(0u, block.head, params.first_vector + column, 0u)), quad, head_size());
}

fn store_sums(row: KeyRow, column_quad: u32, sums: vec4f) {
    tables[(row.line + params.first_column) / 4u + column_quad] = bitcast<vec4u>(sums);
}
{% endif %}
