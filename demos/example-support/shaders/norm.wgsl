// The residual connection, and then an RMS norm: it divides each row by its root mean square, and
// scales each column. A workgroup takes one row.

@group(0) @binding(0) var<storage, read> change: array<f32>;
@group(0) @binding(1) var<storage, read> scales: array<f32>;
@group(0) @binding(2) var<storage, read_write> hidden: array<f32>;
@group(0) @binding(3) var<storage, read_write> normed: array<f32>;

override width: u32;
override epsilon: f32;

const THREADS = 64u;

var<workgroup> shares: array<f32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    let start = row.x * width;
    var share = 0.0;
    for (var column = thread; column < width; column += THREADS) {
        let sum = hidden[start + column] + change[start + column];
        hidden[start + column] = sum;
        share += sum * sum;
    }
    shares[thread] = share;
    workgroupBarrier();

    var squares = 0.0;
    for (var other = 0u; other < THREADS; other++) {
        squares += shares[other];
    }
    let factor = inverseSqrt(squares / f32(width) + epsilon);
    for (var column = thread; column < width; column += THREADS) {
        normed[start + column] = hidden[start + column] * factor * scales[column];
    }
}
