//! Drawn calls give the reference's results, on every kernel and under every kind of split.

use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::{Coverage, Element, Engine, Kernel, Outputs, Tensor, Tiling, reference};

use crate::drawn::{
    Drawn, PLAIN, calls, decoding_at_head_size_128, prefill_at_head_size_128, with_stray,
};
use crate::placed::Arena;
use crate::support::{
    both_tilings, cramped_engine, full_engine, portable_engine, seeded, tolerance,
};

pub(crate) const STRAYS_IN: &[&str] = &["q", "k", "v", "v", "bias"];

pub(crate) fn check(engine: &Engine, drawn: &Drawn, with_weights: bool) {
    let (attention, arrays) = drawn.build();
    let expected = reference::attend_with_weights(&attention, &arrays).unwrap();
    let expected_weights = expected.weights.unwrap().into_dyn();

    let mut arena = Arena::new(drawn.seed, drawn.variant.in_quads);
    let layouts = arrays.map(|_, array| arena.place(array));
    // Outputs lie among the inputs, or in a buffer of their own.
    let apart = drawn.seed.is_multiple_of(2).then(|| {
        std::mem::replace(&mut arena, Arena::new(drawn.seed, drawn.variant.in_quads)).upload(engine)
    });
    let mut written = vec![
        (
            arena.reserve(drawn.variant.elements.0, expected.output.shape()),
            expected.output.into_dyn(),
        ),
        (arena.reserve(Element::F32, expected.lse.shape()), expected.lse.into_dyn()),
    ];
    if with_weights {
        written.push((arena.reserve(Element::F32, expected_weights.shape()), expected_weights));
    }
    let buffer = arena.upload(engine);
    let inputs = layouts.map(|_, &layout| Tensor::new(apart.as_ref().unwrap_or(&buffer), layout));
    let tensors: Vec<_> = written.iter().map(|(layout, _)| Tensor::new(&buffer, *layout)).collect();
    let mut outputs = Outputs::new(tensors[0].clone()).with_lse(tensors[1].clone());
    if let Some(weights) = tensors.get(2) {
        outputs = outputs.with_weights(weights.clone());
    }

    let plan = engine.plan(&attention, &inputs, &outputs).unwrap();
    block_on(engine.submit(&plan.recording(&inputs, &outputs).unwrap())).unwrap();
    for ((name, tensor), (layout, expected)) in
        ["output", "lse", "weights"].iter().zip(&tensors).zip(&written)
    {
        let found = block_on(engine.download(tensor)).unwrap();
        drawn.assert_close(name, &found, expected, tolerance(layout.element()));
    }
    let layouts: Vec<_> = written.iter().map(|(layout, _)| *layout).collect();
    arena.assert_untouched_outside(engine, &buffer, &layouts);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn fused_in_the_cpu_tiling(drawn in calls()) {
        check(&full_engine().with_tiling(Tiling::Cpu), &drawn, false);
    }

    #[test]
    fn fused_in_the_gpu_tiling(drawn in calls()) {
        check(&portable_engine().with_tiling(Tiling::Gpu), &drawn, false);
    }

    #[test]
    fn staged_with_weights(drawn in calls()) {
        check(&drawn.engine(), &drawn, true);
    }

    #[test]
    fn split_by_lowered_limits_and_in_slices(drawn in calls(), kernel in 0..4) {
        let engine = cramped_engine().with_slice_budget(1 << 19).with_tiling(drawn.tiling());
        let engine = match kernel {
            0 => engine.with_kernel(Kernel::Staged),
            1 if drawn.tiling() == Tiling::Cpu => engine.with_tiling(Tiling::Auto),
            _ => engine,
        };
        check(&engine, &drawn, kernel == 0);
    }

    #[test]
    fn with_nan_or_infinity_somewhere(drawn in with_stray(calls(), STRAYS_IN), kernel in 0..3_usize) {
        match both_tilings().get(kernel) {
            Some(engine) => check(engine, &drawn, false),
            None => check(&drawn.engine(), &drawn, true),
        }
    }

    #[test]
    fn coverage_counts_the_pairs_that_have_weight(mut drawn in calls()) {
        (drawn.variant, drawn.options) = (PLAIN, [false; 4]);
        let (attention, arrays) = drawn.build();
        let weights = reference::attend_with_weights(&attention, &arrays).unwrap().weights.unwrap();
        let coverage = Coverage::of(&attention, &arrays.layouts().unwrap()).unwrap();
        let has_weight = weights.mapv(|weight| weight > 0.0);
        prop_assert_eq!(coverage.pairs(), has_weight.iter().map(|&has| u64::from(has)).sum::<u64>());
        let (item, head) = (weights.dim().0 - 1, weights.dim().1 - 1);
        prop_assert_eq!(coverage.mask(item, head).unwrap(), has_weight.slice(ndarray::s![item, head, .., ..]));
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn prefill_at_head_size_128_in_both_tilings(drawn in prefill_at_head_size_128()) {
        check(&full_engine().with_tiling(Tiling::Cpu), &drawn, false);
        check(&portable_engine().with_tiling(Tiling::Gpu), &drawn, false);
    }

    #[test]
    fn decoding_at_head_size_128_in_both_tilings(drawn in decoding_at_head_size_128()) {
        check(&full_engine().with_tiling(Tiling::Cpu), &drawn, false);
        check(&portable_engine().with_tiling(Tiling::Gpu), &drawn, false);
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    /// This device has room for the largest tiles, and subgroups for decoding.
    #[test]
    fn gpu_kernels_past_the_default_limits(drawn in prop_oneof![prefill_at_head_size_128(), decoding_at_head_size_128()]) {
        check(&full_engine().with_tiling(Tiling::Gpu), &drawn, false);
    }
}
