// One step of Adam (Kingma and Ba). A thread takes one parameter.

override RATE: f32;
// Of the running means of the gradient, and of its square.
const DECAYS = vec2f(0.9, 0.95);

struct History {
    means: vec2f,
    // What the same means would be of ones. It makes up for their start at zero.
    weights: vec2f,
}

@group(0) @binding(0) var<storage, read> gradients: array<f32>;
@group(0) @binding(1) var<storage, read_write> histories: array<History>;
@group(0) @binding(2) var<storage, read_write> parameters: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) invocation: vec3u) {
    let index = invocation.x;
    if index >= arrayLength(&parameters) {
        return;
    }
    let gradient = gradients[index];
    var history = histories[index];
    history.means = mix(vec2f(gradient, gradient * gradient), history.means, DECAYS);
    history.weights = mix(vec2f(1.0), history.weights, DECAYS);
    histories[index] = history;

    let means = history.means / history.weights;
    parameters[index] -= RATE * means.x / (sqrt(means.y) + 1e-8);
}
