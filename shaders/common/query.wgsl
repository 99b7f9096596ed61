// A query as it meets the keys.

fn query_quad(row: Row, quad: u32) -> vec4f {
    let query = q_quad(q_at(row_index(row)), quad, params.head_size);
{% if scheme == "xl" %}
    let quads = quads_of(params.head_size);
    let content_bias = bitcast<vec4f>(terms[row.head * quads + min(quad, quads - 1u)]);
    return query + select(vec4f(), content_bias, quad < quads);
{% else %}
    return query;
{% endif %}
}
