// The RMS norm `weight * input / sqrt(mean(input²) + epsilon)` of each row, and its gradients.
// A team of `LANES` threads takes a row.

{% include "runtime/pointwise.wgsl" %}
{% include "ops/adding.wgsl" %}
{{ param("epsilon: f32") }}

const LANES = {{ row_lanes }}u;

var<workgroup> shares: array<array<vec3f, LANES>, THREADS / LANES>;

fn input_of(row: vec4u, quad: u32) -> vec4f {
    return input_quad(input_at(row), quad, params.shape.w);
}

fn weight_of(quad: u32) -> vec4f {
    return weight_quad(weight_at(vec4u()), quad, params.shape.w);
}

fn given_of(row: vec4u, quad: u32) -> vec4f {
    return {{ "grad_output_quad(grad_output_at(row), quad, params.shape.w)" if "grad_output" in binding else "vec4f()" }};
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) invocation: vec3u, @builtin(local_invocation_index) thread: u32) {
    let rows = params.shape.x * params.shape.y * params.shape.z;
    let row = row_at(min(thread_index(invocation) / LANES, rows - 1u));
    var squares = vec4f();
    var products = vec4f();
    var given_bits = vec4u();
    for (var quad = thread % LANES; quad < quads_of(params.shape.w); quad += LANES) {
        let values = input_of(row, quad);
        squares = fma(values, values, squares);
{% if pass != "forward" %}
        products = fma(given_of(row, quad) * weight_of(quad), values, products);
        given_bits |= bitcast<vec4u>(given_of(row, quad)) << vec4u(1u);
{% endif %}
    }
    shares[thread / LANES][thread % LANES] = vec3f(dot(squares, vec4f(1.0)), dot(products, vec4f(1.0)), f32(any(given_bits != vec4u())));
    workgroupBarrier();
    var means = vec3f();
    for (var lane = 0u; lane < LANES; lane++) {
        means += shares[thread / LANES][lane] / f32(params.shape.w);
    }
    let factor = inverseSqrt(means.x + params.epsilon);

    let quads = select(0u, quads_of(params.shape.w), thread_index(invocation) / LANES < rows);
    for (var quad = thread % LANES; quad < quads; quad += LANES) {
        let normed = input_of(row, quad) * factor;
{% if pass == "forward" %}
        let result = normed * weight_of(quad);
{% elif pass == "input" %}
        let result = (given_of(row, quad) * weight_of(quad) - normed * (means.y * factor)) * factor;
{% else %}
        let result = given_of(row, quad) * normed;
{% endif %}
        // A row with no gradient may be padding, and hold anything.
        deliver(output_at(row), quad, params.shape.w, select(result, vec4f(), {{ "false" if pass == "forward" else "means.z == 0.0" }}));
    }
}
