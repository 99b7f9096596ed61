// Where the GPU kernels leave a line's sums. A tile's only task writes the gradients itself, if the
// shader binds those. Any other leaves its sums to be collected.

// As a task's part.
const DIRECT = 0xffffffffu;
// How sums reach their totals, unless nothing needs them: they are added to f32, or are the finished gradient.
const ADDED = 1u;
const FINISHED = 2u;

struct Line {
    is_direct: bool,
    index: vec4u,
    at: u32,
}

fn line_of(task: Task, line: u32) -> Line {
    return Line(task.part == DIRECT, line_index(task.entries, line, task.repeat), line_at(task.repeat, task.part, line));
}
{% for part, first, size, element in [
    ("head", "0u", "head_size()", head_element),
    ("later", "params.later_quad", "value_size()" if by_keys else "4u", later_element),
] %}
  {% set totals = part ~ "_totals" %}

  {% if totals in binding %}
// As words, since one shader serves both types.
@group(0) @binding({{ binding[totals] }}) var<storage, read_write> {{ totals }}: array<vec2u>;
{{ param(totals ~ "_strides: vec4u") }}
{{ param(totals ~ "_offset: u32") }}
{{ param(part ~ "_delivery: u32") }}

fn deliver_{{ part }}_sums(index: vec4u, quad: u32, sums: vec4f) {
    let at = (params.{{ totals }}_offset + dot(index, params.{{ totals }}_strides)) / 4u + quad;
    var total = nans_if(is_item_spoiled(index.x), sums);
    if params.{{ part }}_delivery == ADDED {
        total += bitcast<vec4f>(vec4u({{ totals }}[2u * at], {{ totals }}[2u * at + 1u]));
    }
    {% if element != "f32" %}
    if params.{{ part }}_delivery == FINISHED {
        {{ totals }}[at] = vec2u(pack_{{ element }}(total.xy), pack_{{ element }}(total.zw));
        return;
    }
    {% endif %}
    {{ totals }}[2u * at] = bitcast<vec2u>(total.xy);
    {{ totals }}[2u * at + 1u] = bitcast<vec2u>(total.zw);
}

  {% endif %}
fn store_{{ part }}_sums(line: Line, quad: u32, sums: vec4f) {
  {% if totals in binding %}
    if line.is_direct {
        if (4u * quad < {{ size }}) & (params.{{ part }}_delivery != 0u) {
            deliver_{{ part }}_sums(line.index, quad, sums);
        }
        return;
    }
  {% endif %}
    store_sums(line.at + {{ first }}, quad, {{ size }}, sums);
}
{% endfor %}
