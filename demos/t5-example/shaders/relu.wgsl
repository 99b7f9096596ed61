// Sets negative numbers to zero.

@group(0) @binding(0) var<storage, read_write> values: array<f32>;

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) grid: vec3u) {
    for (var at = thread.x; at < arrayLength(&values); at += grid.x * THREADS) {
        values[at] = max(values[at], 0.0);
    }
}
