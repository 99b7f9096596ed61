//! A selected part is the same as a mask of its keys, in both passes.

use std::sync::LazyLock;

use ndarray::{Array4, Ix4, s};
use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::{
    Arrays, Attention, Coverage, Element, Engine, Input, Kernel, Lengths, MAX_SELECTED, Pattern,
    reference,
};

use super::random_lists;
use crate::devices::open_with;
use crate::drawn::{Drawn, on_any_lists, on_wide_lists, packed, with_stray};
use crate::gradients::{self, assert_gradients, assert_gradients_are, output_gradients};
use crate::properties;
use crate::support::{
    assert_close, assert_matches, assert_right, both_tilings, full_engine, noise, seeded,
    self_attention, tolerance,
};

/// With twice the binding of `cramped_engine`, since a row's selection shares one with its schedule.
static CRAMPED: LazyLock<Engine> = LazyLock::new(|| {
    open_with(wgpu::Limits {
        max_storage_buffer_binding_size: 12 << 10,
        max_compute_workgroups_per_dimension: 5,
        ..wgpu::Limits::default()
    })
});

/// The keys that lists name, for `[B, H, Lq, Lk]`.
fn mask_of(lists: &Array4<i32>, [rows, block]: [usize; 2], shape: [usize; 4]) -> Array4<bool> {
    let (items, groups, ..) = lists.dim();
    Array4::from_shape_fn(shape, |(item, head, row, key)| {
        let list = lists.slice(s![item % items, head * groups / shape[1], row / rows, ..]);
        list.iter().any(|&entry| i64::from(entry) == (key / block) as i64)
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn of_any_shape_in_both_passes(drawn in on_any_lists()) {
        gradients::properties::check(&drawn.engine(), &drawn, true);
    }

    /// The other tests hold the device to this reference.
    #[test]
    fn the_reference_and_coverage_take_them_as_a_mask(mut drawn in on_any_lists()) {
        drawn.parts.clear();
        let ((attention, arrays), selected) = (drawn.build(), drawn.selected.unwrap());
        let shape = attention.shape(&arrays.layouts().unwrap()).unwrap().weights().unwrap();
        let mask = mask_of(&selected.lists(&drawn), [selected.rows, selected.block], shape);
        let (masked, plain) = Drawn { selected: None, ..drawn }.build();
        let masked = masked.pattern(Pattern::mask(mask));
        let (given, wanted) = (output_gradients(&attention, &arrays), arrays.differentiable());
        let [found, expected] = [(&attention, &arrays), (&masked, &plain)].map(|(attention, arrays)| {
            let gradients = reference::gradients(attention, arrays, &given, &wanted).unwrap();
            let gradients = Vec::from_iter(gradients.iter().map(|(_, own)| own.clone()));
            let pairs = Coverage::of_arrays(attention, arrays).unwrap().pairs();
            (reference::attend(attention, arrays).unwrap().output, gradients, pairs)
        });
        prop_assert_eq!(found, expected);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn under_every_scheme_in_both_passes(drawn in on_wide_lists()) {
        gradients::properties::check(&drawn.engine(), &drawn, true);
    }

    #[test]
    fn on_packed_sequences(drawn in packed(on_any_lists())) {
        gradients::properties::check(&drawn.engine(), &drawn, true);
    }

    #[test]
    fn on_the_staged_kernel(drawn in prop_oneof![on_any_lists(), packed(on_any_lists())]) {
        properties::check(&drawn.engine(), &drawn, true);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn with_nan_or_infinity_somewhere(drawn in with_stray(on_any_lists(), &["q", "k", "v", "grad_output"])) {
        gradients::properties::check(&drawn.engine(), &drawn, true);
    }

    #[test]
    fn split_by_lowered_limits_and_in_slices(mut drawn in on_any_lists(), is_staged in prop::bool::weighted(0.2)) {
        drawn.lengths.0 = drawn.lengths.0.min(12);
        // The gradients of one block of keys must fit a binding.
        drawn.selected.iter_mut().for_each(|selected| selected.block = selected.block.min(24));
        let engine = CRAMPED.with_slice_budget(1 << 21).with_tiling(drawn.tiling());
        let engine = if is_staged { engine.with_kernel(Kernel::Staged) } else { engine };
        gradients::properties::check(&engine, &drawn, true);
    }
}

fn call(queries: [usize; 3], keys: usize, lists: Array4<i32>) -> Arrays<'static> {
    let ([heads, rows, size], own) = (queries, [1, 1, keys, queries[2]]);
    Arrays::new(noise(&[1, heads, rows, size], 1), noise(&own, 2), noise(&own, 3))
        .with(Input::Selected, lists)
}

#[test]
fn the_longest_lists_are_sorted_and_walked() {
    let arrays = call([2, 3, 8], 20_000, random_lists([1, 1, 3, MAX_SELECTED], 20_000, 4));
    let attention = Attention::new().pattern(Pattern::selected(1, 1));
    let lists = arrays.get(Input::Selected).unwrap().integers().unwrap();
    let mut mask = Array4::default((1, 1, 3, 20_001));
    lists
        .indexed_iter()
        .for_each(|(at, &key)| mask[[0, 0, at[2], key.rem_euclid(20_001) as usize]] = true);
    let masked = Attention::new().pattern(Pattern::mask(mask.slice_move(s![.., .., .., ..20_000])));
    let [q, k, v] = [Input::Q, Input::K, Input::V].map(|input| arrays.get(input).unwrap());
    let (plain, given) = (Arrays::new(q, k, v), output_gradients(&attention, &arrays));
    let expected =
        reference::gradients(&masked, &plain, &given, &[Input::Q, Input::K, Input::V]).unwrap();
    for engine in both_tilings() {
        let found = engine.attend_blocking(&attention, &arrays).unwrap();
        assert_matches(&found, &reference::attend(&masked, &plain).unwrap());
        assert_gradients_are(&engine, &attention, &arrays, &given, &expected, Element::F32);
    }
}

/// More lists than one workgroup sorts, and more rows than one task walks, all name the first key.
#[test]
fn a_key_that_every_row_names_gets_the_same_bits_twice() {
    let mut lists = random_lists([1, 1, 17_000, 3], 40, 5);
    lists.slice_mut(s![.., .., .., 1]).fill(0);
    let (attention, arrays) =
        (Attention::new().pattern(Pattern::selected(1, 1)), call([2, 17_000, 8], 40, lists));
    let given = output_gradients(&attention, &arrays);
    for engine in both_tilings() {
        let first = assert_gradients(&engine, &attention, &arrays, &given);
        let second = engine
            .gradients_blocking(&attention, &arrays, &given, &arrays.differentiable())
            .unwrap();
        assert!(first.iter().eq(second.iter()));
    }
}

#[test]
fn many_dilations_leave_each_pair_counted_once() {
    let windows = (2..9).map(|dilation| Pattern::dilated_window(5, 5, dilation));
    let attention =
        Attention::new().pattern(windows.fold(Pattern::selected(1, 4), |all, own| all | own));
    let arrays = call([2, 90, 8], 90, random_lists([1, 1, 90, 9], 23, 6));
    both_tilings().iter().for_each(|engine| assert_right(engine, &attention, &arrays));
}

#[test]
fn no_entry_reaches_another_sequence() {
    let mut values = noise(&[1, 1, 60, 8], 3);
    for rows in [0..20, 40..60] {
        values.slice_mut(s![.., .., rows, ..]).fill(f32::NAN);
    }
    let lists = Array4::from_shape_fn((1, 1, 60, 70), |(.., entry)| entry as i32 - 25);
    let arrays = Arrays::new(noise(&[1, 2, 60, 8], 1), values.clone(), values)
        .with(Input::Selected, lists)
        .lengths(Lengths::sequences([0, 20, 40, 60], [0, 20, 40, 60]));
    for block in [1, 7, usize::MAX] {
        let attention = Attention::new().pattern(Pattern::selected(1, block));
        let expected = reference::attend(&attention, &arrays).unwrap().output;
        for engine in both_tilings() {
            let (found, own) = (
                engine.attend_blocking(&attention, &arrays).unwrap().output,
                s![.., .., 20..40, ..],
            );
            assert_close(
                "output",
                &found.slice(own),
                &expected.slice(own),
                tolerance(Element::F32),
            );
        }
    }
}

#[test]
fn padded_lengths_and_ranges_of_keys_hide_what_lists_name() {
    let attention = Attention::new().pattern(Pattern::selected(1, 4) | Pattern::window(1, 1));
    let arrays =
        self_attention(&[2, 2, 50, 8]).with(Input::Selected, random_lists([2, 2, 50, 5], 13, 7));
    for arrays in [arrays.clone().lengths(Lengths::padded([50, 21])), arrays.key_range(13..38, 50)]
    {
        for engine in both_tilings() {
            assert_right(&engine, &attention, &arrays);
            assert_gradients(&engine, &attention, &arrays, &output_gradients(&attention, &arrays));
        }
    }
}

#[test]
fn unsigned_lists_and_an_inspection_of_some_rows() {
    let attention = Attention::new().pattern(Pattern::selected(3, 4));
    let lists = random_lists([1, 2, 10, 3], 8, 8).mapv(i32::cast_unsigned);
    let arrays = self_attention(&[1, 2, 30, 8]).with(Input::Selected, lists);
    assert_right(&full_engine(), &attention, &arrays);
    let found = block_on(full_engine().inspect(&attention, &arrays, 7..20)).unwrap().weights;
    let expected = reference::attend_with_weights(&attention, &arrays).unwrap().weights.unwrap();
    let found = found.into_dimensionality::<Ix4>().unwrap();
    assert_close(
        "weights",
        &found,
        &expected.slice(s![.., .., 7..20, ..]),
        tolerance(Element::F32),
    );
}
