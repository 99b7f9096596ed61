// Sets negative numbers to zero. A workgroup takes one row.

@group(0) @binding(0) var<storage, read_write> values: array<f32>;

override width: u32;

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < width; column += THREADS) {
        let at = row.x * width + column;
        values[at] = max(values[at], 0.0);
    }
}
