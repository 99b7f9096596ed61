//! A layer takes each packed sequence as it takes that one alone.

use std::ops::Range;

use ndarray::{Array3, ArrayD, Axis, Slice, s};
use wgpu_attention::Element::F32;
use wgpu_attention::Projection::{Key, Output, Query};
use wgpu_attention::{
    Attention, Engine, GlobalForm, GradientOf, KvCache, LayerBackwardPlan, LayerCall,
    LayerGradients, LayerPlan, Pattern, Tensor, Tiling,
};

use super::problem::tokens;
use crate::layers::host::{HostLayer, HostRotary};
use crate::layers::{download, poisoned, run};
use crate::support::{assert_close, assert_refused, both_tilings, full_engine, tolerance};

type Starts<'a> = [&'a [usize]; 2];

fn rotating(attention: Attention) -> HostLayer {
    let rotary = Some(HostRotary { is_interleaved: false, size: 8, base: 100.0 });
    HostLayer { rotary, norm_epsilon: Some(1e-5), ..HostLayer::new(attention) }
}

/// One pair of plans, for any number of steps.
struct Trainer<'a> {
    engine: &'a Engine,
    host: &'a HostLayer,
    plans: Option<(LayerPlan, LayerBackwardPlan)>,
}

impl Trainer<'_> {
    /// The output, and the gradients of the input, of three weights and of any memory.
    fn step(
        &mut self,
        [input, given]: [Array3<f32>; 2],
        memory: Option<Array3<f32>>,
        starts: Option<Starts<'_>>,
    ) -> Vec<ArrayD<f32>> {
        let (engine, layer) = (self.engine, self.host.layer());
        let mut shapes = vec![
            (GradientOf::Input, input.shape().to_vec()),
            (GradientOf::Weight(Query), vec![32, 24]),
            (GradientOf::Weight(Key), vec![16, 24]),
            (GradientOf::Weight(Output), vec![24, 32]),
        ];
        shapes.extend(memory.iter().map(|memory| (GradientOf::Memory, memory.shape().to_vec())));
        let mut results = vec![poisoned(engine, F32, input.shape())];
        let mut wanted = LayerGradients::new(&engine.upload(given).unwrap());
        for (of, shape) in shapes {
            results.push(poisoned(engine, F32, &shape));
            wanted = wanted.with(of, &results[results.len() - 1]);
        }
        let call = LayerCall::new(&engine.upload(input).unwrap(), &results[0]);
        let call =
            memory.into_iter().fold(call, |call, own| call.memory(&engine.upload(own).unwrap()));
        let call = starts
            .into_iter()
            .fold(call, |call, [queries, keys]| call.sequences(queries.to_vec(), keys.to_vec()));
        let (forward, backward) = self.plans.get_or_insert_with(|| {
            let weights = self.host.weights(engine);
            let backward = engine.plan_layer_backward(&layer, &weights, &call, &wanted).unwrap();
            (engine.plan_layer(&layer, &weights, &call).unwrap(), backward)
        });
        let (forward, saved) = forward.saving(call).unwrap();
        run(engine, backward.recording(&saved, &wanted).map(|backward| forward.then(backward)));
        results.iter().map(|own| download(engine, own)).collect()
    }

    fn packed_step(&mut self, starts: Starts<'_>, has_memory: bool) -> Vec<ArrayD<f32>> {
        let [input, given, memory] = all_tokens(starts);
        self.step([input, given], has_memory.then_some(memory), Some(starts))
    }
}

/// The input, the output's gradient and a memory.
fn all_tokens(starts: Starts<'_>) -> [Array3<f32>; 3] {
    [(0, 1), (0, 2), (1, 3)]
        .map(|(side, seed)| tokens(F32, [1, *starts[side].last().unwrap(), 24], seed))
}

fn assert_each_alone(host: &HostLayer, starts: Starts<'_>, has_memory: bool) {
    for engine in &both_tilings() {
        let found = Trainer { engine, host, plans: None }.packed_step(starts, has_memory);
        let mut expected: Vec<_> =
            found.iter().map(|own| ArrayD::<f32>::zeros(own.shape())).collect();
        let ([input, given, memory], mut alone) =
            (all_tokens(starts), Trainer { engine, host, plans: None });
        for item in 0..starts[0].len() - 1 {
            let [rows, keys] = starts.map(|starts| starts[item]..starts[item + 1]);
            let part = |all: &Array3<f32>, range: &Range<usize>| {
                all.slice(s![.., range.clone(), ..]).to_owned()
            };
            if rows.is_empty() {
                continue;
            }
            let own = alone.step(
                [part(&input, &rows), part(&given, &rows)],
                has_memory.then(|| part(&memory, &keys)),
                None,
            );
            for (index, (sums, own)) in expected.iter_mut().zip(own).enumerate() {
                let range = match index {
                    0 | 1 => Slice::from(rows.clone()),
                    5 => Slice::from(keys.clone()),
                    _ => Slice::from(..),
                };
                sums.slice_axis_mut(Axis(1), range).scaled_add(1.0, &own);
            }
        }
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert_close(&format!("result {index}"), found, expected, 2.0 * tolerance(F32));
        }
    }
}

#[test]
fn in_self_attention() {
    assert_each_alone(&rotating(Attention::new().causal(true)), [&[0, 30, 30, 31, 75]; 2], false);
}

#[test]
fn in_cross_attention() {
    assert_each_alone(&rotating(Attention::new()), [&[0, 12, 12, 13, 40], &[0, 3, 9, 9, 50]], true);
}

#[test]
fn with_global_projections() {
    for global_form in [GlobalForm::Separate, GlobalForm::Replacing] {
        let attention = Attention::new().pattern(Pattern::window(3, 3) | Pattern::global([0]));
        let host = HostLayer { global_form, global_tokens: vec![0], ..rotating(attention) };
        assert_each_alone(&host, [&[0, 30, 30, 31, 75]; 2], false);
    }
}

#[test]
fn a_warm_step_with_new_lengths_compiles_nothing() {
    let host = &rotating(Attention::new().causal(true));
    for (engine, tiling) in both_tilings().iter().zip([Tiling::Cpu, Tiling::Gpu]) {
        // Other tests compile on the shared engine.
        let own = Engine::new(engine.device(), engine.queue()).with_tiling(tiling);
        let mut trainer = Trainer { engine: &own, host, plans: None };
        trainer.packed_step([&[0, 30, 64]; 2], false);
        let compiled = own.pipeline_count();
        for starts in [&[0, 1, 2, 3][..], &[0, 301], &[0, 0, 5, 6, 100, 163], &[0, 1]] {
            trainer.packed_step([starts; 2], false);
        }
        assert_eq!(own.pipeline_count(), compiled);
    }
}

#[test]
fn bad_starts_and_caches_are_refused() {
    let (engine, host) = (&full_engine(), rotating(Attention::new()));
    let (layer, weights, tokens) =
        (host.layer(), host.weights(engine), poisoned(engine, F32, &[1, 10, 24]));
    let plan = |call: LayerCall<'_, Tensor>| engine.plan_layer(&layer, &weights, &call);
    let call = || LayerCall::new(&tokens, &tokens);
    assert_refused(plan(call().sequences([0, 4, 10], [0, 5, 10])), "key_starts");
    assert_refused(plan(call().sequences([0, 4, 11], [0, 4, 11])), "query_starts");
    assert_refused(plan(call().sequences([0, 10], [0, 4, 10])), "as many as query_starts");
    let batch = poisoned(engine, F32, &[2, 10, 24]);
    assert_refused(
        plan(LayerCall::new(&batch, &batch).sequences([0, 10], [0, 10])),
        "a batch axis of 1",
    );
    let mut cache = KvCache::new(engine, layer.cache_shape(1, 20)).unwrap();
    assert_refused(plan(call().sequences([0, 10], [0, 10]).appending(&mut cache)), "key_starts");
}
