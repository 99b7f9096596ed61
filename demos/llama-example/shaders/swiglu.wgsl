// Multiplies each value by the SiLU of its gate. A workgroup takes one row.

@group(0) @binding(0) var<storage, read> gates: array<f32>;
@group(0) @binding(1) var<storage, read_write> values: array<f32>;

override width: u32;

const THREADS = 64u;

// The exponent is never positive, so nothing overflows.
fn silu(x: f32) -> f32 {
    let small = exp(-abs(x));
    return x * select(small, 1.0, x > 0.0) / (1.0 + small);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < width; column += THREADS) {
        let at = row.x * width + column;
        values[at] *= silu(gates[at]);
    }
}
