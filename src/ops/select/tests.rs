//! Counts what selecting and attending to a selection take, with no device.

use pollster::block_on;

use crate::ops::{BackwardCall, BackwardPlan, Context, KvCache, Plan, Reuse};
use crate::runtime::counting::Counter;
use crate::runtime::{Processor, Runtime, Scratch, View};
use crate::spec::{
    Attention, CacheShape, Gradients, Input, Inputs, Layouts, OutputGradients, Outputs, Pattern,
    Scores,
};
use crate::tensor::{Element, Layout};

const PROCESSORS: [Processor; 2] = [Processor::DiscreteGpu, Processor::Cpu];

fn tensor(runtime: &Runtime, element: Element, shape: [usize; 4]) -> View {
    runtime.allocate("tensor", Layout::new(element, shape)).unwrap()
}

#[test]
fn a_warm_step_with_another_selection_creates_nothing() {
    for processor in PROCESSORS {
        let (mut runtime, counter) = Counter::runtime(processor);
        runtime.slice_budget = Some(u64::MAX);
        let (context, floats) =
            (Context::new(runtime.clone()), |shape| tensor(&runtime, Element::F32, shape));
        let mut cache = KvCache::new(&context, CacheShape::new(1, 2, 8192, 64)).unwrap();
        let (q, lists) = (floats([1, 8, 1, 64]), tensor(&runtime, Element::I32, [1, 2, 1, 32]));
        let (prompt, token, outputs) =
            (floats([1, 2, 5000, 64]), floats([1, 2, 1, 64]), Outputs::new(floats([1, 8, 1, 64])));
        let attention = Attention::new().causal(true).pattern(Pattern::selected(1, 16));
        let inputs = |cache: &KvCache| cache.inputs(&q).with(Input::Selected, &lists);
        let plan =
            Plan::new(&context, &attention, &inputs(&cache), &outputs, Reuse::OnCaches).unwrap();
        let mut step = |keys: &View| {
            let append = cache.append_last(keys, keys, &[keys.layout().dims()[2]]).unwrap();
            let select =
                context.select(&attention, &inputs(&cache), &Scores::KeyBounds, &lists).unwrap();
            let attend = plan.forward(&inputs(&cache), &outputs).unwrap();
            block_on(runtime.submit(&append.then(select).then(attend))).unwrap();
            assert_eq!(counter.take_passes().len(), 1);
            (counter.take_created(), runtime.pipeline_count())
        };
        let [_, (_, pipelines)] = [&prompt, &token].map(&mut step);
        assert!((0..200).all(|_| step(&token) == (0, pipelines)), "{processor:?}");
    }
}

/// Of the forward and of the backward pass, for 16 heads on one key head of 64.
fn scratch_bytes(
    processor: Processor,
    tokens: usize,
    [rows, block, length]: [usize; 3],
) -> [u64; 2] {
    let context = Context::new(Counter::runtime(processor).0);
    let floats = |heads, size| Layout::new(Element::F16, [1, heads, tokens, size]);
    let (q, k) = (floats(16, 64), floats(1, 64));
    let inputs = &Layouts::new(q, k, k)
        .with(Input::Selected, Layout::new(Element::I32, [tokens / rows, length]));
    let attention = Attention::new().causal(true).pattern(Pattern::selected(rows, block));
    let outputs = &Outputs::new(q).with_statistics(Layout::new(Element::F32, [1, 16, tokens, 2]));
    let gradients = &Gradients::new().with(Input::Q, q).with(Input::K, k).with(Input::V, k);
    let call =
        BackwardCall { inputs, outputs, output_gradients: &OutputGradients::new(q), gradients };
    let forward = Plan::new(&context, &attention, inputs, outputs, Reuse::Never).unwrap();
    [
        forward.scratch_bytes(),
        BackwardPlan::new(&context, &attention, &call).unwrap().scratch_bytes(),
    ]
}

#[test]
fn scratch_memory_grows_no_faster_than_the_lists() {
    for (processor, lists) in PROCESSORS
        .into_iter()
        .flat_map(|own| [[1, 1, 64], [1, 64, 8], [64, 64, 8]].map(|lists| (own, lists)))
    {
        let [short, long] = [4096, 32_768].map(|tokens| scratch_bytes(processor, tokens, lists));
        println!("{processor:?}, {lists:?}: {short:?} and {long:?}");
        assert!((0..2).all(|pass| long[pass] <= 8 * short[pass]), "{processor:?}, {lists:?}");
    }
}

#[test]
fn an_indexer_keeps_a_small_share_of_its_scores_at_once() {
    let (context, tokens) = (Context::new(Counter::runtime(Processor::DiscreteGpu).0), 32_768);
    let unbound = |name, element, shape: [usize; 4]| {
        View::scratch(Scratch(name), Layout::new(element, shape))
    };
    let (q, k) = (
        unbound("unbound", Element::F16, [1, 64, tokens, 128]),
        unbound("k", Element::F16, [1, 1, tokens, 128]),
    );
    let weights = Scores::Indexer(unbound("weights", Element::F16, [1, 1, 64, tokens]));
    let lists = tensor(&context.runtime, Element::I32, [1, 1, tokens, 2048]);
    let attention = Attention::new().causal(true).pattern(Pattern::selected(1, 1));
    let commands = context.select(&attention, &Inputs::new(&q, &k, &k), &weights, &lists).unwrap();
    // All the scores would take 4 GiB. The stand-ins for the keys and weights count too.
    assert!(commands.scratch_bytes() <= (64 + 12) << 20, "{}", commands.scratch_bytes());
}
