//! Counts the dispatches, passes and scratch memory of calls, with no device.

use std::sync::Arc;

use pollster::block_on;

use super::{Plan, Reuse};
use crate::error::Error;
use crate::ops::Context;
use crate::runtime::counting::Counter;
use crate::runtime::{Commands, Processor};
use crate::spec::{Attention, Input, Layouts, Outputs, Pattern, Position};
use crate::tensor::{Element, Layout};

const PROCESSORS: [Processor; 2] = [Processor::DiscreteGpu, Processor::Cpu];

struct Counted {
    plan: Plan,
    commands: Commands,
    counter: Arc<Counter>,
}

fn floats(shape: &[usize]) -> Layout {
    Layout::from_shape(Element::F32, shape).unwrap()
}

fn self_attention(shape: [usize; 4]) -> Layouts {
    Layouts::new(floats(&shape), floats(&shape), floats(&shape))
}

impl Counted {
    fn new(processor: Processor, attention: &Attention, layouts: &Layouts) -> Self {
        let (mut runtime, counter) = Counter::runtime(processor);
        runtime.slice_budget = Some(u64::MAX);
        let inputs = layouts.try_map(|input, layout| runtime.allocate(input, *layout)).unwrap();
        let output = floats(&attention.shape(layouts).unwrap().output());
        let outputs = Outputs::new(runtime.allocate("output", output).unwrap());
        let plan =
            Plan::new(&Context::new(runtime), attention, &inputs, &outputs, Reuse::Never).unwrap();
        Self { commands: plan.commands(&inputs, &outputs).unwrap(), plan, counter }
    }

    /// The label and the workgroups of each launch. They must make one pass.
    fn launches(&self) -> Vec<(String, u32)> {
        block_on(self.plan.runtime.submit(&self.commands)).unwrap();
        let [mut pass] = self.counter.take_passes().try_into().unwrap();
        assert_eq!(pass.pop(), Some(("runtime_fill".into(), 1)), "a pass ends by setting its mark");
        pass
    }

    fn workgroups(&self) -> u32 {
        self.launches().iter().map(|(_, workgroups)| workgroups).sum()
    }
}

#[test]
fn a_large_plain_call_is_one_dispatch() {
    for (processor, kernel) in PROCESSORS.into_iter().zip(["portable", "software"]) {
        let counted = Counted::new(processor, &Attention::new(), &self_attention([4, 16, 512, 64]));
        let launches = counted.launches();
        assert!(matches!(&launches[..], [(label, _)] if label.ends_with(kernel)), "{launches:?}");
        assert_eq!(counted.plan.families(), [kernel]);
        // A softmax for each row, and a schedule that all heads share.
        assert!(counted.plan.scratch_bytes() < 4 * 16 * 512 * 16 + (16 << 10));
    }
}

#[test]
fn a_decoding_step_is_split_and_merged() {
    let keys = floats(&[8, 4096, 128]);
    let layouts = Layouts::new(floats(&[32, 1, 128]), keys, keys);
    let launches = Counted::new(Processor::DiscreteGpu, &Attention::new(), &layouts).launches();
    let labels: Vec<_> = launches.iter().map(|(label, _)| label).collect();
    assert_eq!(labels, ["kernels_decoding", "kernels_combine"]);
    assert!(launches[0].1 >= 256, "{launches:?}");
}

#[test]
fn tables_for_each_row_leave_dispatches_large() {
    let shaw = self_attention([64, 16, 256, 32])
        .with(Input::ShawKeys, floats(&[511, 32]))
        .with(Input::ShawValues, floats(&[511, 32]));
    let xl = self_attention([32, 12, 512, 16])
        .with(Input::XlKeys, floats(&[12, 1023, 16]))
        .with(Input::XlContentBias, floats(&[12, 16]))
        .with(Input::XlPositionBias, floats(&[12, 16]));
    for (position, layouts) in
        [(Position::shaw(255, 255), shaw), (Position::transformer_xl(511, 511), xl)]
    {
        let counted =
            Counted::new(Processor::DiscreteGpu, &Attention::new().position(position), &layouts);
        assert!(counted.workgroups() as usize >= 256 * counted.launches().len());
    }
}

#[test]
fn any_mix_of_inputs_leaves_a_binding_to_spare() {
    let extras = self_attention([2, 4, 300, 16])
        .with(Input::KeyMask, floats(&[2, 300]))
        .with(Input::QueryMask, floats(&[2, 300]))
        .with(Input::Sinks, floats(&[4]));
    let (vectors, biases) = (floats(&[4, 9, 16]), floats(&[4, 16]));
    let schemes = [
        (Position::none(), vec![]),
        (Position::t5_two_way(128), vec![(Input::T5Table, floats(&[32, 4]))]),
        (Position::shaw(4, 4), vec![(Input::ShawKeys, vectors), (Input::ShawValues, vectors)]),
        (
            Position::transformer_xl(4, 4),
            vec![
                (Input::XlKeys, vectors),
                (Input::XlContentBias, biases),
                (Input::XlPositionBias, biases),
            ],
        ),
    ];
    for (position, tables) in schemes {
        let attention =
            Attention::new().position(position).softcap(9.0).pattern(Pattern::bigbird(8, 2, 3, 1));
        let layouts =
            tables.into_iter().fold(extras.clone(), |all, (input, table)| all.with(input, table));
        for layouts in [layouts.clone().with(Input::Bias, floats(&[300, 300])), layouts] {
            let counted = Counted::new(Processor::DiscreteGpu, &attention, &layouts);
            for (name, source) in counted.plan.runtime.shaders() {
                assert!(source.matches("var<storage").count() <= 7, "{name}");
            }
        }
    }
}

#[test]
fn a_dilated_window_takes_at_most_twice_the_workgroups() {
    for processor in PROCESSORS {
        let [plain, dilated] = [1, 128].map(|dilation| {
            let attention = Attention::new().pattern(Pattern::dilated_window(16, 16, dilation));
            Counted::new(processor, &attention, &self_attention([1, 128, 4096, 16])).workgroups()
        });
        assert!(dilated <= 2 * plain, "{dilated} and {plain}");
    }
}

#[test]
fn a_long_causal_call_needs_under_100_mib() {
    let layouts = [floats(&[1_310_720, 32]), floats(&[4, 1_310_720, 16])];
    for (processor, layout) in PROCESSORS.into_iter().flat_map(|own| layouts.map(|all| (own, all)))
    {
        let mut capabilities = Counter::capabilities(processor);
        capabilities.limits.buffer_bytes *= 2;
        let (context, inputs) =
            (Context::new(Counter::with(capabilities).0), Layouts::new(layout, layout, layout));
        let plan = Plan::new(
            &context,
            &Attention::new().causal(true),
            &inputs,
            &Outputs::new(layout),
            Reuse::Never,
        );
        let bytes = plan.unwrap().scratch_bytes();
        assert!(bytes <= 100 << 20, "{bytes} for {layout:?} on {processor:?}");
    }
}

#[test]
fn work_that_never_ended_is_an_error() {
    let Counted { plan, commands, .. } =
        Counted::new(Processor::OtherGpu, &Attention::new(), &self_attention([1, 1, 8, 8]));
    let mut runtime = plan.runtime;
    runtime.is_trusted = false;
    assert!(matches!(block_on(runtime.submit(&commands)), Err(Error::Device(_))));
    let tensor = runtime.allocate("tensor", floats(&[4])).unwrap();
    assert!(matches!(block_on(runtime.download::<ndarray::Ix1>(&tensor)), Err(Error::Device(_))));
}

#[test]
fn the_first_slice_on_a_gpu_is_short() {
    let Counted { plan, commands, counter } =
        Counted::new(Processor::DiscreteGpu, &Attention::new(), &self_attention([1, 8, 4096, 64]));
    let mut runtime = plan.runtime;
    runtime.slice_budget = None;
    block_on(runtime.submit(&commands)).unwrap();
    let passes = counter.take_passes();
    let workgroups = |pass: &Vec<(String, u32)>| pass.iter().map(|(_, count)| count).sum::<u32>();
    // The call has 2^34 multiply-adds.
    assert!(
        workgroups(&passes[0]) <= passes.iter().map(workgroups).sum::<u32>() / 16 + 1,
        "{passes:?}"
    );
}

#[test]
fn uploads_do_not_pile_up() {
    let (runtime, counter) = Counter::runtime(Processor::DiscreteGpu);
    let bytes = vec![0; 8 << 20];
    for _ in 0..12 {
        runtime.upload_bytes("weight", floats(&[2 << 20]), &bytes).unwrap();
    }
    assert_eq!(counter.take_passes().len(), 3);
}
