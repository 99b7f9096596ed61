// Stands for any pass of the application's own.

@group(0) @binding(0) var<storage, read_write> values: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    values[invocation.x] = max(values[invocation.x], 0.0);
}
