// Pairs of 16-bit floats in a word, with no device feature.
//
// Packing is done in integers. The built-in rounds toward zero on some drivers, and is undefined
// past the largest f16. Here it is as IEEE 754 has it: what rounds past the largest number is infinity.

fn unpack_f16(word: u32) -> vec2f {
    return unpack2x16float(word);
}

fn unpack_bf16(word: u32) -> vec2f {
    return bitcast<vec2f>(vec2u(word << 16u, word & 0xffff0000u));
}

// Drops low bits, to the nearest number, and to the even one from halfway.
fn rounded_shift(bits: vec2u, dropped: vec2u) -> vec2u {
    return (bits + (vec2u(1u) << (dropped - 1u)) - 1u + ((bits >> dropped) & vec2u(1u))) >> dropped;
}

// From two f32, their rounded sizes, and the bits of the 16-bit type's infinity.
fn packed(pair: vec2f, rounded: vec2u, infinity: u32) -> u32 {
    let bits = bitcast<vec2u>(pair);
    let is_nan = (bits & vec2u(0x7fffffffu)) > vec2u(0x7f800000u);
    let halves = select(min(rounded, vec2u(infinity)), vec2u(0x7fffu), is_nan);
    return halves.x | (halves.y << 16u) | ((bits.x >> 16u) & 0x8000u) | (bits.y & 0x80000000u);
}

fn pack_f16(pair: vec2f) -> u32 {
    let size = bitcast<vec2u>(pair) & vec2u(0x7fffffffu);
    // The exponent of the least normal f16 is 113. Below it, the leading 1 shifts into the fraction.
    let exponent = clamp(size >> vec2u(23u), vec2u(101u), vec2u(113u));
    let rebased = max(size, vec2u(101u << 23u)) - ((exponent - 1u) << vec2u(23u));
    return packed(pair, rounded_shift(rebased, 126u - exponent), 0x7c00u);
}

fn pack_bf16(pair: vec2f) -> u32 {
    return packed(pair, rounded_shift(bitcast<vec2u>(pair) & vec2u(0x7fffffffu), vec2u(16u)), 0x7f80u);
}
