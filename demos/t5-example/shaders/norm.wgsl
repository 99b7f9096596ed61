// T5's layer norm: divides each row by its root mean square, and scales each column.
// A workgroup takes one row.

@group(0) @binding(0) var<storage, read> input: array<f32>;
@group(0) @binding(1) var<storage, read> scales: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

override epsilon: f32;

const THREADS = 64u;

var<workgroup> shares: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    let width = arrayLength(&scales);
    let start = row.x * width;
    var share = 0.0;
    for (var column = thread; column < width; column += THREADS) {
        share += input[start + column] * input[start + column];
    }
    shares[thread] = share;
    workgroupBarrier();

    var squares = 0.0;
    for (var other = 0u; other < THREADS; other++) {
        squares += shares[other];
    }
    let factor = inverseSqrt(squares / f32(width) + epsilon);
    for (var column = thread; column < width; column += THREADS) {
        output[start + column] = input[start + column] * factor * scales[column];
    }
}
