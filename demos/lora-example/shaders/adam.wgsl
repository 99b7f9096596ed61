// One step of Adam. A workgroup takes one row of the parameters.

// The learning rate, and the number of this step, from 1.
@group(0) @binding(0) var<storage, read> schedule: vec2f;
@group(0) @binding(1) var<storage, read> gradients: array<f32>;
// The running means of each gradient and of its square.
@group(0) @binding(2) var<storage, read_write> moments: array<vec2f>;
@group(0) @binding(3) var<storage, read_write> parameters: array<f32>;

override width: u32;

const THREADS = 64u;
const DECAY = vec2f(0.9, 0.999);
const EPSILON = 1e-8;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var column = thread; column < width; column += THREADS) {
        let at = row.x * width + column;
        let gradient = gradients[at];
        moments[at] = mix(vec2f(gradient, gradient * gradient), moments[at], DECAY);
        let unbiased = moments[at] / (1.0 - pow(DECAY, vec2f(schedule.y)));
        parameters[at] -= schedule.x * unbiased.x / (sqrt(unbiased.y) + EPSILON);
    }
}
