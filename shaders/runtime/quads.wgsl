// How four 32-bit or four 16-bit numbers lie in a buffer.

{% set has_long_words = has_long_words | default(false) %}
{% if has_long_words %}
// Mesa pays for each component that it loads, whatever its width.
alias Quad = vec2<u64>;
alias HalfQuad = u64;

fn words_of(stored: Quad) -> vec4u {
    return vec4u(half_words_of(stored.x), half_words_of(stored.y));
}

fn half_words_of(stored: HalfQuad) -> vec2u {
    return vec2u(u32(stored), u32(stored >> 32u));
}

fn quad_of(words: vec4u) -> Quad {
    return Quad(words.xz) | (Quad(words.yw) << vec2u(32u));
}
{% else %}
alias Quad = vec4u;
alias HalfQuad = vec2u;

fn words_of(stored: Quad) -> vec4u {
    return stored;
}

fn half_words_of(stored: HalfQuad) -> vec2u {
    return stored;
}

fn quad_of(words: vec4u) -> Quad {
    return words;
}
{% endif %}
