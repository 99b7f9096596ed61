// Sums of products, spelled as `fma`, since some compilers fuse only where the source does.

fn add_dot(sum: f32, a: vec4f, b: vec4f) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// `sums + factors * lines`.
fn add_dots(sums: vec4f, factors: vec4f, lines: mat4x4f) -> vec4f {
    return add_lines(sums, factors, transpose(lines));
}

// `sums + lines * factors`.
fn add_lines(sums: vec4f, factors: vec4f, lines: mat4x4f) -> vec4f {
    let half = fma(factors.yyyy, lines[1], fma(factors.xxxx, lines[0], sums));
    return fma(factors.wwww, lines[3], fma(factors.zzzz, lines[2], half));
}

// `lines * factors`.
fn weigh_lines(factors: vec4f, lines: mat4x4f) -> vec4f {
    return fma(factors.wwww, lines[3], fma(factors.zzzz, lines[2], fma(factors.yyyy, lines[1], factors.x * lines[0])));
}
