//! Counts the dispatches of whole calls in f16 on a large card, with no device.

use pollster::block_on;

use super::{BackwardCall, BackwardPlan, Plan, Reuse};
use crate::ops::Context;
use crate::runtime::counting::Counter;
use crate::runtime::{Capabilities, Commands, Limits, Processor, Vendor};
use crate::spec::{
    Attention, Gradients, Input, Inputs, Layouts, Lengths, OutputGradients, Outputs, Pattern,
};
use crate::tensor::{Element, Layout};

/// The labels of the forward pass's launches, and of the backward pass's.
fn launches(
    attention: &Attention,
    shape: [usize; 4],
    lengths: Option<Lengths>,
    has_matrices: bool,
) -> [Vec<String>; 2] {
    let (mut runtime, counter) = Counter::large_card(has_matrices);
    runtime.slice_budget = Some(u64::MAX);
    let context = Context::new(runtime.clone());
    let halves = || runtime.allocate("tensor", Layout::new(Element::F16, shape)).unwrap();
    let inputs =
        lengths.into_iter().fold(Inputs::new(halves(), halves(), halves()), Inputs::lengths);
    let statistics = Layout::new(Element::F32, [shape[0], shape[1], shape[2], 2]);
    let outputs =
        Outputs::new(halves()).with_statistics(runtime.allocate("statistics", statistics).unwrap());
    let gradients = [Input::Q, Input::K, Input::V]
        .into_iter()
        .fold(Gradients::new(), |all, input| all.with(input, halves()));
    let call = BackwardCall {
        inputs: &inputs,
        outputs: &outputs,
        output_gradients: &OutputGradients::new(halves()),
        gradients: &gradients,
    };
    let forward = Plan::new(&context, attention, &inputs, &outputs, Reuse::Never).unwrap();
    let backward = BackwardPlan::new(&context, attention, &call).unwrap();
    let labels = |commands: Commands| {
        counter.take_passes();
        block_on(runtime.submit(&commands)).unwrap();
        let [mut pass] = counter.take_passes().try_into().unwrap();
        assert_eq!(pass.pop(), Some(("runtime_fill".into(), 1)), "a pass ends by setting its mark");
        pass.into_iter().map(|(label, _)| label).collect()
    };
    [forward.commands(&inputs, &outputs), backward.commands(&call)].map(|own| labels(own.unwrap()))
}

#[test]
fn whole_calls_take_few_dispatches() {
    let dense = Attention::new;
    for (attention, shape) in [
        (dense(), [1, 16, 16_384, 128]),
        (dense().causal(true), [1, 16, 4096, 128]),
        (dense(), [64, 12, 512, 64]),
        (dense().pattern(Pattern::window(256, 256)), [1, 16, 16_384, 64]),
        (dense(), [4096, 3, 49, 32]),
    ] {
        for (family, has_matrices) in [("portable", false), ("matrix", true)] {
            let [forward, backward] = launches(&attention, shape, None, has_matrices);
            assert_eq!(forward, [&format!("kernels_{family}"), "kernels_totals"], "{shape:?}");
            assert!(forward.len() + backward.len() <= 16, "{shape:?}: {backward:?}");
            // No sums are cleared, collected or rounded.
            let is_needed = |label: &String| label.contains(family) || label.contains("prepare");
            assert!(backward.iter().all(is_needed), "{shape:?}: {backward:?}");
        }
    }
}

#[test]
fn padding_adds_only_the_clearing_of_gradients() {
    let lengths = Lengths::padded((0..64).map(|item| 8 * item));
    let [forward, backward] = launches(&Attention::new(), [64, 12, 512, 64], Some(lengths), true);
    assert_eq!(forward, ["kernels_matrix", "kernels_totals"]);
    let mut after_clearing = backward.iter().skip_while(|label| !label.contains("prepare"));
    assert!(after_clearing.all(|label| label.contains("matrix") || label.contains("prepare")));
    assert!(backward.iter().any(|label| label == "runtime_sum"), "{backward:?}");
}

#[test]
fn a_browser_gets_tiles_by_its_limits() {
    let layout = Layout::new(Element::F32, [8, 1024, 64]);
    for (kibibytes, expected) in
        [(16, "32 by 32, light"), (32, "32 by 64, light"), (48, "64 by 64")]
    {
        let usual = Counter::capabilities(Processor::OtherGpu);
        let limits = Limits { workgroup_bytes: kibibytes << 10, ..usual.limits };
        let runtime = Counter::with(Capabilities { vendor: Vendor::Hidden, limits, ..usual }).0;
        let (inputs, outputs) = (Layouts::new(layout, layout, layout), Outputs::new(layout));
        let plan =
            Plan::new(&Context::new(runtime), &Attention::new(), &inputs, &outputs, Reuse::Never);
        assert_eq!(plan.unwrap().configuration(), Some(expected));
    }
}

#[test]
fn a_linear_map_on_several_rows_fills_the_card() {
    use crate::ops::{Linear, LinearWeights};
    let (mut runtime, counter) = Counter::large_card(true);
    runtime.slice_budget = Some(u64::MAX);
    let halves = |shape| runtime.allocate("tensor", Layout::new(Element::F16, shape)).unwrap();
    for [rows, columns] in [[1, 1024], [24, 1024], [256, 16]] {
        let [input, weight, output] = [[rows, 4096], [columns, 4096], [rows, columns]].map(halves);
        let (context, weights) = (Context::new(runtime.clone()), LinearWeights::new(weight));
        let linear =
            Linear::new(&context, &weights, input.layout(), output.layout(), Default::default());
        counter.take_passes();
        block_on(runtime.submit(&linear.unwrap().commands(&input, &output).unwrap())).unwrap();
        let (label, workgroups) = counter.take_passes()[0][0].clone();
        assert!(label == "ops_linear_few_rows" && workgroups >= 128, "{workgroups} of {label}");
    }
    let mut shaders = runtime.shaders().into_iter().filter(|(name, _)| name.ends_with("few_rows"));
    assert!(shaders.all(|(_, source)| source.contains("const LANES = 256u")));
}
