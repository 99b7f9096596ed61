// What a shader on a band has, where the host defines nothing else.

{% set pass = pass | default(none) %}
{% set is_backward = is_backward | default(false) %}
{% set by_keys = by_keys | default(false) %}
{% set skips_hidden = skips_hidden | default(false) %}
{% set writes_words = writes_words | default(false) %}
{# Those that are compiled in. #}
{% set known_head_size = known_head_size | default(0) %}
{% set known_value_size = known_value_size | default(0) %}
{# A kernel that reads only so many quads at a time, and never starts past the size, sets these. #}
{% set head_span = head_span | default(0) %}
{% set value_span = value_span | default(0) %}
{# How keys and values are stored. #}
{% set page_size = page_size | default(none) %}
{% set pages_are_copied = pages_are_copied | default(false) %}
{% set k_is_scaled = k_is_scaled | default(false) %}
{% set v_is_scaled = v_is_scaled | default(false) %}
{# The host lists terms only for the hooks that a shader asks for. #}
{% set terms = terms | default([]) %}
{% set query_hooks = query_hooks | default([]) %}
{% set table_hooks = table_hooks | default([]) %}
{% set key_table_hooks = key_table_hooks | default([]) %}
{% set product_hooks = product_hooks | default([]) %}
{% set score_hooks = score_hooks | default([]) %}
{% set outer_hooks = outer_hooks | default([]) %}
{% set visible_hooks = visible_hooks | default([]) %}
{% set slope_hooks = slope_hooks | default([]) %}
{% set keep_hooks = keep_hooks | default([]) %}
{% set tally_hooks = tally_hooks | default([]) %}
{% set keys_hooks = keys_hooks | default([]) %}
{% set spoil_hooks = spoil_hooks | default([]) %}
{% set rows_hooks = rows_hooks | default([]) %}
{% set sink_hooks = sink_hooks | default([]) %}
{% set drop_hooks = drop_hooks | default([]) %}
{% set gain_hooks = gain_hooks | default([]) %}
{% set derivative_hooks = derivative_hooks | default([]) %}
{% set outer_derivative_hooks = outer_derivative_hooks | default([]) %}
{% set value_product_hooks = value_product_hooks | default([]) %}
{% set keep_gradients_hooks = keep_gradients_hooks | default([]) %}
{% set tally_gradients_hooks = tally_gradients_hooks | default([]) %}
{% set visible_may_misread = visible_may_misread | default(false) %}
