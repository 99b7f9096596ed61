// Padding masks, as a line of bits for each item.

{{ param("key_mask: u32") }}
{{ param("key_words: u32") }}
{{ param("query_mask: u32") }}
{{ param("row_words: u32") }}
// A word for each item, set if a flag is negative or NaN.
{{ param("spoiled_items: u32") }}

fn padding_bits(area: u32, line_words: u32, item: u32, bit: u32) -> u32 {
    return table_word(area + (item - params.first_item) * line_words + bit / 32u) >> (bit % 32u);
}

fn padding_keys(item: u32, slot: u32) -> u32 {
    return padding_bits(params.key_mask, params.key_words, item, slot);
}

fn padding_rows(item: u32, index: u32) -> vec2u {
    return vec2u(padding_bits(params.query_mask, params.row_words, item, index), 32u - index % 32u);
}

fn padding_spoil(item: u32) -> bool {
    return table_word(params.spoiled_items + item - params.first_item) != 0u;
}
{% if pass == "pack" %}

{{ param("area: u32") }}
{{ param("line_words: u32") }}
// The first line that the dispatch takes and the end of them, then likewise the bits.
{{ param("block: vec4u") }}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let words = (params.block.w + 31u) / 32u - params.block.z / 32u;
    let line = params.block.x + thread_index(invocation) / words;
    let word = params.block.z / 32u + thread_index(invocation) % words;
    if line >= params.block.y {
        return;
    }
    let at = params.area + line * params.line_words + word;
    // The dispatch before may have begun this word.
    var bits = select(0u, tables[at], 32u * word < params.block.z);
    var is_spoiled = false;
    for (var bit = max(32u * word, params.block.z); bit < min(32u * word + 32u, params.block.w); bit++) {
        let flag = flags_scalar(flags_at(vec4u(0u, 0u, params.first_item + line, bit)));
        bits |= u32(!is_zero(flag)) << (bit % 32u);
        // Past the bits of infinity lie those of NaN, and then those of negative numbers.
        is_spoiled |= (bitcast<u32>(flag) > 0x7f800000u) & !is_zero(flag);
    }
    tables[at] = bits;
    if is_spoiled {
        tables[params.spoiled_items + line] = 1u;
    }
}
{% endif %}
