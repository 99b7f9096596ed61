// A tiled matrix product. A workgroup takes a block of rows and `COLUMNS` columns.
//
// The including shader says what is multiplied:
//   fn product_size() -> ProductSize
//   fn block_of(index: u32) -> Block                     a struct with a field `rows`
//   fn block_row(block: Block, row: u32) -> Row          any type
//   fn left_quad(row: Row, quad: u32) -> vec4f           along the inner axis, zero past its end
//   fn right_quad(block: Block, column: u32, quad: u32) -> vec4f         likewise
//   fn row_shift(block: Block, quad: u32) -> vec4f       added to each row, if `shifts_rows` is set
//   fn store_sums(row: Row, column_quad: u32, sums: vec4f)

{% set shifts_rows = shifts_rows | default(false) %}
struct ProductSize {
    columns: u32,
    inner: u32,
}

const COLUMNS = {{ columns }}u;

{% include "runtime/multiply.wgsl" %}
{% include "product/" ~ product ~ ".wgsl" %}
