//! What an engine keeps, on a device that runs nothing.

use std::collections::HashSet;
use std::sync::Arc;

use ndarray::Array2;

use crate::ops::{Context, PagedCache, Plan};
use crate::runtime::counting::Counter;
use crate::runtime::{Processor, View, lock};
use crate::spec::{
    Attention, CacheShape, Custom, Inputs, Lengths, Outputs, Paging, Pattern, Position,
};
use crate::tensor::{Element, Layout};

fn context() -> Context {
    Context::new(Counter::runtime(Processor::DiscreteGpu).0)
}

fn tensors(context: &Context, tokens: usize) -> (Inputs<View>, Outputs<View>) {
    let layout = Layout::new(Element::F32, [1, 2, tokens, 16]);
    let [q, k, v, output] = [(); 4].map(|()| context.runtime.allocate("tensor", layout).unwrap());
    (Inputs::new(q, k, v), Outputs::new(output))
}

fn plan(
    context: &Context,
    attention: &Attention,
    (inputs, outputs): (Inputs<View>, Outputs<View>),
) -> Arc<Plan> {
    let plan = context.recent_plan(attention, &inputs, &outputs).unwrap();
    drop(plan.forward(&inputs, &outputs).unwrap());
    plan
}

#[test]
fn other_batches_and_buffers_take_the_same_plan() {
    let context = context();
    let plans = [3, 5, 7].map(|period| {
        let attention = Attention::new().pattern(Pattern::window(4, 4) | Pattern::global_mask());
        let (inputs, outputs) = tensors(&context, 100);
        let inputs = inputs
            .lengths(Lengths::padded([100 - period]))
            .segment_ids(Array2::from_shape_fn((1, 100), |(_, token)| (token / period) as i64))
            .global_mask(Array2::from_shape_fn((1, 100), |(_, token)| token % period == 0));
        plan(&context, &attention, (inputs, outputs))
    });
    assert!(plans.iter().all(|plan| Arc::ptr_eq(plan, &plans[0])));
}

#[test]
fn descriptions_are_equal_only_if_they_compute_the_same() {
    let predicate = Pattern::from_fn(|i, j| j < i);
    let all = || {
        let plain = Attention::new;
        [
            plain(),
            plain().scale(0.5),
            plain().position(Position::alibi_with_slopes([0.5])),
            plain().position(Position::alibi_with_slopes([0.25])),
            plain().pattern(predicate.clone()),
            plain().custom(Custom::new().score("return score;")),
        ]
    };
    let another_predicate = Attention::new().pattern(Pattern::from_fn(|i, j| j > i));
    let distinct: HashSet<_> = all().into_iter().chain(all()).chain([another_predicate]).collect();
    assert_eq!(distinct.len(), all().len() + 1);
}

#[test]
fn ever_new_functions_and_lengths_do_not_add_up() {
    let context = context();
    let scored = |number: usize| {
        Attention::new().custom(Custom::new().score(&format!("return score + {number}.0;")))
    };
    let (inputs, outputs) = tensors(&context, 4);
    let kept = plan(&context, &scored(0), (inputs.clone(), outputs.clone()));
    let counts = [1..150, 150..200].map(|numbers| {
        numbers.for_each(|number| {
            drop(plan(&context, &scored(number), tensors(&context, 1 + number % 4)))
        });
        (lock(&context.recent.forward).len(), context.runtime.pipeline_count())
    });
    assert_eq!(counts[0], counts[1]);
    // A plan that lives keeps its pipelines, so its like compiles nothing.
    drop(plan(&context, kept.attention(), (inputs, outputs)));
    assert_eq!(context.runtime.pipeline_count(), counts[1].1);
}

/// With a copy of the book for each change, this would take many minutes.
#[test]
fn a_cache_takes_very_many_sequences() {
    const SEQUENCES: usize = 100_000;
    let shape = CacheShape::new(SEQUENCES, 1, 16, 4);
    let mut cache = PagedCache::new(&context(), shape, Paging::new(SEQUENCES, 4)).unwrap();
    let all: Vec<_> = (0..SEQUENCES).map(|_| (cache.add().unwrap(), 1)).collect();
    cache.begin(&all).unwrap();
    assert_eq!(cache.free_pages(), 0);
    all.into_iter().for_each(|(sequence, _)| cache.remove(sequence).unwrap());
    assert_eq!(cache.free_pages(), SEQUENCES);
}
