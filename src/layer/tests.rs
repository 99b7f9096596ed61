//! Counts the host's work for a decoding step, with no device.

use std::sync::Arc;

use pollster::block_on;

use super::{CacheUse, Layer, LayerCall, LayerPlan, LayerWeights, Projection};
use crate::ops::{Context, KvCache, LinearWeights, PagedCache};
use crate::runtime::counting::Counter;
use crate::runtime::{Processor, View};
use crate::spec::{MAX_LENGTH, Paging, Rotary};
use crate::tensor::{Element, Layout};

struct Model {
    context: Context,
    counter: Arc<Counter>,
    layer: Layer,
    weights: LayerWeights,
    tokens: View,
}

impl Model {
    /// With all that costs no dispatch of its own: biases, a norm and a rotation.
    fn new(processor: Processor, sequences: usize, is_paged: bool) -> Self {
        let (mut runtime, counter) = Counter::runtime(processor);
        runtime.slice_budget = Some(u64::MAX);
        let floats = |shape: &[usize]| {
            runtime.allocate("tensor", Layout::from_shape(Element::F32, shape).unwrap()).unwrap()
        };
        let layer = Layer::full(512, 8).key_heads(2).causal(true);
        let layer = layer.rotary(Rotary::split_half()).query_key_norm(1e-6);
        let linear = |&projection: &Projection| {
            let shape = layer.weight_shape(projection);
            LinearWeights { bias: Some(floats(&shape[..1])), ..LinearWeights::new(floats(&shape)) }
        };
        let projections = layer.projections().iter().map(linear).collect();
        let weights = LayerWeights { projections, norms: Some([floats(&[64]), floats(&[64])]) };
        let tokens = floats(&if is_paged { [1, sequences, 512] } else { [sequences, 1, 512] });
        Self { context: Context::new(runtime), counter, layer, weights, tokens }
    }

    fn call<'a>(&self, cache: CacheUse<'a>) -> LayerCall<'a, View> {
        LayerCall { cache, ..LayerCall::new(self.tokens.clone(), self.tokens.clone()) }
    }

    fn plan(&self, cache: CacheUse<'_>) -> LayerPlan {
        LayerPlan::new(&self.context, &self.layer, &self.weights, &self.call(cache)).unwrap()
    }

    fn fill(&self, cache: &mut KvCache, length: usize) {
        let (runtime, rows) = (&self.context.runtime, length - cache.lengths()[0] as usize);
        let keys = runtime.allocate("keys", Layout::new(Element::F16, [1, 2, rows, 64])).unwrap();
        block_on(runtime.submit(&cache.append_last(&keys, &keys, &[rows]).unwrap())).unwrap();
        self.counter.take_passes();
    }

    /// Returns the number of buffers and bind groups that the step created.
    fn step(&self, plan: &LayerPlan, cache: CacheUse<'_>) -> usize {
        let commands = plan.forward(self.call(cache)).unwrap();
        block_on(self.context.runtime.submit(&commands)).unwrap();
        let [mut pass] = self.counter.take_passes().try_into().unwrap();
        assert_eq!(pass.pop(), Some(("runtime_fill".into(), 1)), "a pass ends by setting its mark");
        assert!(pass.len() <= 5, "{pass:?}");
        self.counter.take_created()
    }
}

/// Scratch memory and tables grow by doubling, so that ever fewer steps create anything.
fn assert_mostly_warm(created: &[usize]) {
    let cold: Vec<_> = (0..created.len()).filter(|&step| created[step] > 0).collect();
    assert!(cold.len() <= 12 && !cold.contains(&1), "{cold:?}");
}

fn settings() -> impl Iterator<Item = (Processor, usize, Element)> {
    let sizes = [(1, Element::F32), (3, Element::I8), (24, Element::F16)];
    let processors = [Processor::DiscreteGpu, Processor::Cpu].into_iter();
    processors.flat_map(move |processor| sizes.map(|(count, element)| (processor, count, element)))
}

#[test]
fn a_step_on_a_flat_cache_is_five_dispatches_and_creates_nothing() {
    for (processor, sequences, element) in settings() {
        let model = Model::new(processor, sequences, false);
        let shape = model.layer.cache_shape(sequences, 1100).element(element);
        let mut cache = KvCache::new(&model.context, shape).unwrap();
        let plan = model.plan(CacheUse::Append(&mut cache, None));
        let step = |_| model.step(&plan, CacheUse::Append(&mut cache, None));
        assert_mostly_warm(&Vec::from_iter((0..1100).map(step)));
    }
}

#[test]
fn a_step_on_a_paged_cache_is_five_dispatches_and_creates_nothing() {
    for (processor, sequences, element) in settings() {
        let model = Model::new(processor, sequences, true);
        let shape = model.layer.cache_shape(sequences, 1100).element(element);
        let paging = Paging::new(70 * sequences, 16);
        let mut cache = PagedCache::new(&model.context, shape, paging).unwrap();
        let plan = model.plan(CacheUse::Paged(&mut cache, 0));
        let batch: Vec<_> = (0..sequences).map(|_| (cache.add().unwrap(), 1)).collect();
        let step = |_| {
            cache.begin(&batch).unwrap();
            model.step(&plan, CacheUse::Paged(&mut cache, 0))
        };
        assert_mostly_warm(&Vec::from_iter((0..1100).map(step)));
    }
}

/// Past these lengths, precise sums need a second round of merging.
#[test]
fn a_step_over_a_long_context_is_five_dispatches_too() {
    for (processor, most_bits) in [(Processor::DiscreteGpu, 18), (Processor::Cpu, 15)] {
        let model = Model::new(processor, 1, false);
        let shape = model.layer.cache_shape(1, 1 << 18).element(Element::F16);
        let mut cache = KvCache::new(&model.context, shape).unwrap();
        let plan = model.plan(CacheUse::Append(&mut cache, None));
        for bits in 11..=most_bits {
            model.fill(&mut cache, (1 << bits) - 1);
            model.step(&plan, CacheUse::Append(&mut cache, None));
        }
    }
}

#[test]
fn the_limits_of_a_paged_shape_take_no_memory() {
    let model = Model::new(Processor::DiscreteGpu, 1, true);
    let shape = model.layer.cache_shape(MAX_LENGTH, MAX_LENGTH);
    let mut cache = PagedCache::new(&model.context, shape, Paging::new(4, 16)).unwrap();
    let plan = model.plan(CacheUse::Paged(&mut cache, 0));
    let sequence = cache.add().unwrap();
    cache.begin(&[(sequence, 1)]).unwrap();
    model.step(&plan, CacheUse::Paged(&mut cache, 0));
    assert!(model.context.runtime.scratch_bytes() < 1 << 20);
}

#[test]
fn kept_bind_groups_let_a_dropped_cache_go() {
    let model = Model::new(Processor::DiscreteGpu, 1, false);
    let new_cache = || KvCache::new(&model.context, model.layer.cache_shape(1, 8)).unwrap();
    let plan = model.plan(CacheUse::Append(&mut new_cache(), None));
    let live = [(); 3].map(|()| {
        model.step(&plan, CacheUse::Append(&mut new_cache(), None));
        model.counter.live_groups()
    });
    assert!(live[0] > 0 && live == [live[0]; 3], "{live:?}");
}

#[test]
fn layers_that_are_alike_share_their_schedule_while_they_live() {
    let mut model = Model::new(Processor::DiscreteGpu, 3, false);
    let [first, second] = [(); 2].map(|()| model.plan(CacheUse::None));
    assert!(Arc::ptr_eq(&first.attention, &second.attention));
    model.layer = model.layer.clone().scale(0.5);
    assert!(!Arc::ptr_eq(&first.attention, &model.plan(CacheUse::None).attention));
    let shared = Arc::downgrade(&first.attention);
    drop([first, second]);
    assert_eq!(shared.strong_count(), 0);
}
