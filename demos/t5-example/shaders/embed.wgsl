// Looks up each token's vector. A workgroup takes one token.

@group(0) @binding(0) var<storage, read> tokens: array<u32>;
@group(0) @binding(1) var<storage, read> table: array<f32>;
@group(0) @binding(2) var<storage, read_write> vectors: array<f32>;

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    let width = arrayLength(&vectors) / arrayLength(&tokens);
    for (var column = thread; column < width; column += THREADS) {
        vectors[row.x * width + column] = table[tokens[row.x] * width + column];
    }
}
