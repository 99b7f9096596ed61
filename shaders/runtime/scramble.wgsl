// A hash of words. The dropout draw depends on it, so it must never change.

// MurmurHash3's finaliser.
fn scrambled(word: u32) -> u32 {
    let first = (word ^ (word >> 16u)) * 0x85ebca6bu;
    let second = (first ^ (first >> 13u)) * 0xc2b2ae35u;
    return second ^ (second >> 16u);
}

// Adds a word to a hash. With one word of state, different inputs would often meet.
fn absorbed(words: vec2u, word: u32) -> vec2u {
    return vec2u(scrambled(words.x ^ word), scrambled(words.y + word));
}
