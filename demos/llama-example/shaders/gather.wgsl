// Copies the listed rows. A workgroup takes one of them.

@group(0) @binding(0) var<storage, read> rows: array<u32>;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

override width: u32;

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < width; column += THREADS) {
        output[row.x * width + column] = input[rows[row.x] * width + column];
    }
}
