// The caller's lists. A negative entry reads as one that is past all keys.

{{ param("list_length: u32") }}
// The neighbouring heads and rows that share a list.
{{ param("list_heads: u32") }}
{{ param("list_rows: u32") }}
// The row that an inspection's tensors start with. This one is whole.
{{ param("first_call_row: u32") }}

fn given_list(row: Row) -> u32 {
    return selected_at(vec4u(row.item, row.head / params.list_heads, (params.first_call_row + row.index) / params.list_rows, 0u));
}

fn given_entry(list: u32, index: u32) -> u32 {
    return selected[list + index * params.selected_strides.w];
}
