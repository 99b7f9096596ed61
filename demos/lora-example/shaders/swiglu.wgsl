// Multiplies each value by the SiLU of its gate, or gives the gradients of both. A workgroup takes one row.

@group(0) @binding(0) var<storage, read> gates: array<f32>;
@group(0) @binding(1) var<storage, read> values: array<f32>;
// Backward, this holds the output's gradient and gets that of the values.
@group(0) @binding(2) var<storage, read_write> output: array<f32>;
@group(0) @binding(3) var<storage, read_write> grad_gates: array<f32>;

override width: u32;
override is_backward: bool;

const THREADS = 64u;

// The exponent is never positive, so nothing overflows.
fn sigmoid(x: f32) -> f32 {
    let small = exp(-abs(x));
    return select(small, 1.0, x > 0.0) / (1.0 + small);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < width; column += THREADS) {
        let at = row.x * width + column;
        let gate = gates[at];
        let open = sigmoid(gate);
        if is_backward {
            grad_gates[at] = output[at] * values[at] * open * (1.0 + gate * (1.0 - open));
            output[at] *= gate * open;
        } else {
            output[at] = values[at] * gate * open;
        }
    }
}
