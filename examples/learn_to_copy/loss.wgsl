// The loss is half the sum of squared errors, so its gradient is the errors themselves.
// A thread takes one number of [batch, tokens, letters].

override LETTERS: u32;
override TOKENS: u32;
override DISTANCE: u32;

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> output: array<f32>;
@group(0) @binding(2) var<storage, read_write> errors: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let index = invocation.x;
    if index >= arrayLength(&errors) {
        return;
    }
    // The first tokens have nothing to copy.
    errors[index] = 0.0;
    if index / LETTERS % TOKENS >= DISTANCE {
        errors[index] = output[index] - input[index - DISTANCE * LETTERS];
    }
}
