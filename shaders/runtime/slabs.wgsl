// Products of matrices, `gradients · factorsᵀ`, with one result for each slab of the inner axis.

{% include "runtime/tensors.wgsl" %}
{% include "product/product.wgsl" %}
// Two axes of matrices, their rows, and the columns of the result.
{{ param("shape: vec4u") }}
{{ param("inner: u32") }}
{{ param("slab_length: u32") }}
{{ param("slabs: u32") }}
// Whether factors that are not finite count as 0.
{{ param("may_be_unseen: u32") }}

const BLOCK_ROWS = {{ block_rows }}u;

struct Block {
    // Of the first row.
    index: vec4u,
    rows: u32,
    slab: u32,
}

// Where a row starts in each tensor.
struct Row {
    gradients: u32,
    first_quad: u32,
    output: u32,
}

fn product_size() -> ProductSize {
    return ProductSize(params.shape.w, params.slab_length);
}

fn block_of(index: u32) -> Block {
    let blocks = (params.shape.z + BLOCK_ROWS - 1u) / BLOCK_ROWS;
    let first = index % blocks * BLOCK_ROWS;
    let matrix = index / blocks;
    let outer = matrix / params.shape.y;
    let place = vec4u(outer / params.slabs, matrix % params.shape.y, first, 0u);
    return Block(place, min(BLOCK_ROWS, params.shape.z - first), outer % params.slabs);
}

fn block_row(block: Block, row: u32) -> Row {
    let index = block.index + vec4u(0u, 0u, row, 0u);
    let output = output_at(vec4u(index.x * params.slabs + block.slab, index.yzw));
    return Row(gradients_at(index), block.slab * params.slab_length / 4u, output);
}

fn left_quad(row: Row, quad: u32) -> vec4f {
    return gradients_quad(row.gradients, row.first_quad + quad, params.inner);
}

fn right_quad(block: Block, column: u32, quad: u32) -> vec4f {
    let line = factors_at(vec4u(block.index.xy, column, 0u));
    let stored = factors_quad(line, block.slab * params.slab_length / 4u + quad, params.inner);
    return select(stored, finite(stored), params.may_be_unseen != 0u);
}

fn store_sums(row: Row, column_quad: u32, sums: vec4f) {
    output_store_quad(row.output, column_quad, params.shape.w, sums);
}
