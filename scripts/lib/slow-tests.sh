# shellcheck shell=bash
# Parts of the names of the device tests that `scripts/test` leaves to the step slow-tests. On lavapipe,
# those take longest, mostly to compile shaders that no other test has.
# shellcheck disable=SC2034
SLOW_TESTS=(
    application::ten_thousand_calls
    custom::long_tasks
    custom_integers::a_score
    custom_integers::the_vector
    custom_loops::a_very_long_derivative
    custom_loops::loops_of_400_turns
    custom_memory::
    dominant_key::on_the_portable_kernel
    gradients::edges::nan_that_no_row_sees
    gradients::properties::at_head_size_128
    gradients::properties::split
    gradients::properties::with_some
    layers::gradients::forms::each_scheme
    layers::gradients::operations::a_scaled_linear_map
    not_finite::alibi
    not_finite::vectors::a_gradient_past
    packed::each_sequence_is_a_grid
    packed::split
    properties::decoding_at_head_size_128
    schemes::a_table_on_three_axes
    schemes::deberta_with_the_checkpoints
    selected::caches::deepseek
    selected::lists::a_key_that_every_row_names
    selected::lists::split
    vectors::gradients_match_in_the_gpu_tiling
)
