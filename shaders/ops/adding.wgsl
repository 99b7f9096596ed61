// Stores results in `output`, or adds them to what it holds.

{{ param("adds: u32") }}

fn deliver(row: u32, quad: u32, size: u32, value: vec4f) {
    var total = value;
    if params.adds != 0u {
        total += output_before(row, quad, size);
    }
    output_store_quad(row, quad, size, total);
}
