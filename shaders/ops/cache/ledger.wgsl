// Which of a cache's writes have run. The host's side is in `src/ops/cache/ledger.rs`.
//
// Threads may read an entry while others of their dispatch sign it. Both numbers give one verdict.

// The word of `notes` that has the latest write. Those of the entries follow.
{{ param("ledger: u32") }}
{{ param("write_number: u32") }}

const NO_ENTRY = 0xffffffffu;

{% if writable.notes %}
@group(0) @binding({{ binding.notes }}) var<storage, read_write> notes: array<atomic<u32>>;

fn note(word: u32) -> u32 {
    return atomicLoad(&notes[word]);
}
{% else %}
@group(0) @binding({{ binding.notes }}) var<storage, read> notes: array<u32>;

fn note(word: u32) -> u32 {
    return notes[word];
}
{% endif %}

// A later write has run, and may have given these slots to another sequence.
fn is_late() -> bool {
    return bitcast<i32>(note(params.ledger) - params.write_number) > 0;
}

// `mark` is the entry of a sequence's last key, and the write that put it there.
fn is_sound(mark: vec2u) -> bool {
    let has_keys = mark.x != NO_ENTRY;
    let signed = note(params.ledger + select(0u, 1u + mark.x, has_keys));
    return !is_late() & (!has_keys | (signed - mark.y <= params.write_number - mark.y));
}

// From now on, all earlier writes are late.
fn sign_pool() {
    atomicStore(&notes[params.ledger], params.write_number);
}

fn sign_entry(entry: u32) {
    sign_pool();
    atomicStore(&notes[params.ledger + 1u + entry], params.write_number);
}
