// Padded keys may hold NaN. Their scores are replaced, and their values are read with size 0.

fn is_present(item: u32, slot: u32) -> bool {
{% if "key_mask" in binding %}
    return key_mask_scalar(key_mask_at(vec4u(0u, 0u, item, slot))) != 0.0;
{% else %}
    return true;
{% endif %}
}
