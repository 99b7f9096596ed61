// The residual connection.

@group(0) @binding(0) var<storage, read> change: array<f32>;
@group(0) @binding(1) var<storage, read_write> total: array<f32>;

const THREADS = 64u;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) grid: vec3u) {
    for (var at = thread.x; at < arrayLength(&total); at += grid.x * THREADS) {
        total[at] += change[at];
    }
}
