// Starts the hidden state with each token's vector, and with no change to add.
// A workgroup takes one token.

@group(0) @binding(0) var<storage, read> ids: array<u32>;
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read_write> hidden: array<f32>;
@group(0) @binding(3) var<storage, read_write> change: array<f32>;

override width: u32;
// The ids whose vectors are in `table`.
override first_id: u32;
override end_id: u32;
override is_f16: bool;
override is_bf16: bool;

const THREADS = 64u;

fn table_entry(at: u32) -> f32 {
    if is_f16 {
        return unpack2x16float(table[at / 2u])[at % 2u];
    }
    if is_bf16 {
        return bitcast<f32>((table[at / 2u] >> (at % 2u * 16u)) << 16u);
    }
    return bitcast<f32>(table[at]);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    let id = ids[row.x];
    if id < first_id || id >= end_id {
        return;
    }
    for (var column = thread; column < width; column += THREADS) {
        hidden[row.x * width + column] = table_entry((id - first_id) * width + column);
        change[row.x * width + column] = 0.0;
    }
}
