//! Drawn mixes of all features, with tensors at any strides among each other.

use fastrand::Rng;
use pollster::block_on;
use proptest::prelude::*;
use wgpu_attention::{
    Element, Engine, Gradients, HostTensor, Kernel, Layout, OutputGradients, Outputs, Tensor,
    Tiling, reference,
};

use crate::drawn::{Drawn, calls, prefill_at_head_size_128};
use crate::placed::Arena;
use crate::support::{cramped_engine, full_engine, noise, seeded, tolerance};

pub(crate) const STRAYS_IN: &[&str] = &["q", "k", "v", "grad_output", "bias"];

/// Calls that have the extras also have a gradient of `lse`.
pub(crate) fn check(engine: &Engine, drawn: &Drawn, wants_all: bool) {
    let ((attention, arrays), variant) = (drawn.build(), drawn.variant);
    let mut random = Rng::with_seed(drawn.seed);
    let shape = attention.shape(&arrays.layouts().unwrap()).unwrap();
    let grad_output =
        HostTensor::from(noise(&shape.output(), random.u64(..))).cast(variant.elements.0);
    let mut given = OutputGradients::<HostTensor>::new(drawn.plant("grad_output", &grad_output));
    if variant.has_extras {
        given = given.with_lse(noise(&shape.lse(), random.u64(..)));
    }
    let mut wanted = arrays.differentiable();
    wanted.retain(|_| wants_all || random.u8(..3) == 0);
    let expected = reference::gradients(&attention, &arrays, &given, &wanted).unwrap();

    let mut arena = Arena::new(drawn.seed, variant.in_quads);
    let layouts = arrays.map(|_, array| arena.place(array));
    let (grad_output, grad_lse) =
        (arena.place(given.output()), given.lse().map(|lse| arena.place(lse)));
    let output = arena.reserve(variant.elements.0, &shape.output());
    let statistics = arena.reserve(Element::F32, &shape.statistics());
    // Kernels write a gradient themselves only if it has a buffer of its own.
    let mut own_arenas = Vec::new();
    // Some gradients are added to what is there, and the others replace poison.
    let places = expected.iter().map(|(input, expected)| {
        let element = arrays.get(input).unwrap().element();
        let before = HostTensor::from(noise(expected.shape(), random.u64(..))).cast(element);
        own_arenas.push((random.u8(..4) > 0).then(|| Arena::new(drawn.seed, variant.in_quads)));
        let arena = own_arenas.last_mut().unwrap().as_mut().unwrap_or(&mut arena);
        if random.bool() {
            (input, arena.place(&before), true, expected + before.values().mapv(f64::from))
        } else {
            (input, arena.reserve(element, expected.shape()), false, expected.clone())
        }
    });
    let places: Vec<_> = places.collect();

    let buffer = arena.upload(engine);
    let tensor = |layout: Layout| Tensor::new(&buffer, layout);
    let inputs = layouts.map(|_, &layout| tensor(layout));
    let outputs = Outputs::new(tensor(output)).with_statistics(tensor(statistics));
    let given = grad_lse
        .into_iter()
        .fold(OutputGradients::new(tensor(grad_output)), |given, lse| given.with_lse(tensor(lse)));
    let mut gradients = Gradients::new();
    for (&(input, layout, adds, _), own) in places.iter().zip(&own_arenas) {
        let own =
            own.as_ref().map_or(tensor(layout), |own| Tensor::new(&own.upload(engine), layout));
        gradients = if adds { gradients.adding_to(input, own) } else { gradients.with(input, own) };
    }
    let (forward, saved) =
        engine.plan(&attention, &inputs, &outputs).unwrap().saving(&inputs, &outputs).unwrap();
    let backward = engine.plan_backward(&attention, &inputs, &outputs, &given, &gradients).unwrap();
    let backward = backward.recording(&saved, &given, &gradients).unwrap();
    block_on(engine.submit(&forward.then(backward))).unwrap();

    let download = |tensor| block_on(engine.download(tensor)).unwrap();
    let attended = reference::attend(&attention, &arrays).unwrap().output.into_dyn();
    let allowed = tolerance(output.element());
    drawn.assert_close("output", &download(outputs.output()), &attended, allowed);
    let mut written = vec![output, statistics];
    for ((input, layout, _, expected), own) in places.iter().zip(&own_arenas) {
        let (found, allowed) =
            (gradients.get(*input).unwrap(), 2.0 * allowed.max(tolerance(layout.element())));
        drawn.assert_close(input.name(), &download(found), expected, allowed);
        match own {
            Some(own) => own.assert_untouched_outside(engine, found.buffer(), &[*layout]),
            None => written.push(*layout),
        }
    }
    arena.assert_untouched_outside(engine, &buffer, &written);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn in_either_tiling(drawn in calls()) {
        check(&drawn.engine(), &drawn, true);
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    /// Such a call has thousands of dispatches.
    #[test]
    fn split_by_lowered_limits_and_in_slices(mut drawn in calls(), is_staged in prop::bool::weighted(0.3)) {
        drawn.lengths.0 = drawn.lengths.0.min(24);
        let engine = cramped_engine().with_slice_budget(1 << 21).with_tiling(drawn.tiling());
        let engine = if is_staged { engine.with_kernel(Kernel::Staged) } else { engine };
        check(&engine, &drawn, true);
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    /// Each choice has shaders of its own.
    #[test]
    fn with_some_gradients_wanted(drawn in calls()) {
        check(&drawn.engine(), &drawn, false);
    }

    #[test]
    fn at_head_size_128_on_both_tilings(drawn in prefill_at_head_size_128()) {
        check(&full_engine().with_tiling(Tiling::Cpu), &drawn, true);
        check(&full_engine().with_tiling(Tiling::Gpu), &drawn, true);
    }
}
