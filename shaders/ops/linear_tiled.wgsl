// A linear layer on many rows, as a tiled matrix product.

{% include "ops/linear.wgsl" %}
{% include "product/product.wgsl" %}

const BLOCK_ROWS = {{ block_rows }}u;

struct Block {
    first: u32,
    rows: u32,
}

fn product_size() -> ProductSize {
    return ProductSize(params.shape.w, params.inner);
}

fn block_of(index: u32) -> Block {
    return Block(index * BLOCK_ROWS, min(BLOCK_ROWS, params.rows - index * BLOCK_ROWS));
}

fn block_row(block: Block, row: u32) -> Row {
    return row_of(block.first + row);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
{% for map in [1, 2] if is_joint %}
    if map_of(column) == {{ map }}u {
        return weight_{{ map }}_quad(weight_{{ map }}_line(column), quad, params.inner);
    }
{% endfor %}
    return weight_quad(weight_line(column), quad, params.inner);
}
