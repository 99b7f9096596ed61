//! Every form of layer and of call gives the host's gradients.

use ndarray::{Array2, Array3, Axis, concatenate, s};
use wgpu_attention::Element::{BF16, F16, F32};
use wgpu_attention::GradientOf::{Bias, Extra, Memory, Weight};
use wgpu_attention::Projection::{Key, KeyGlobal, Output, Query, QueryGlobal, Value};
use wgpu_attention::{
    Attention, Engine, GlobalForm, GradientOf, Input, LayerBackwardPlan, LayerCall, LayerGradients,
    LayerWeights, Layout, LinearWeights, Pattern, Tensor, Tiling,
};

use super::problem::{Expected, Problem, assert_hold, saved, tokens};
use crate::layers::host::{HostLayer, HostRotary, KEY, OUTPUT, QUERY, VALUE};
use crate::layers::schemes::{SCHEMES, under};
use crate::layers::{download, poisoned, run, upload_as};
use crate::support::{cramped_engine, full_engine, noise};

const ROTARY: HostRotary = HostRotary { is_interleaved: false, size: 8, base: 100.0 };

fn rotating(attention: Attention) -> HostLayer {
    HostLayer { rotary: Some(ROTARY), ..HostLayer::new(attention) }
}

fn longformer(global_form: GlobalForm) -> HostLayer {
    let global_tokens = vec![0, 1, 13, 19];
    let pattern = Pattern::window(3, 3) | Pattern::global(global_tokens.clone());
    HostLayer { global_form, global_tokens, ..rotating(Attention::new().pattern(pattern)) }
}

fn cross(queries: usize, keys: usize) -> Problem {
    let host = HostLayer { widths: (24, 12), ..rotating(Attention::new()) };
    Problem { memory: Some(tokens(F32, [2, keys, 12], 3)), ..Problem::new(host, 2, queries) }
}

#[test]
fn cross_attention_at_any_lengths() {
    for (queries, keys) in [(9, 21), (21, 9), (1, 5), (9, 0), (0, 9)] {
        cross(queries, keys).assert_right(&full_engine());
    }
}

#[test]
fn both_global_forms_under_lowered_limits() {
    for global_form in [GlobalForm::Separate, GlobalForm::Replacing] {
        Problem::new(longformer(global_form), 2, 70).assert_right(&cramped_engine());
    }
}

#[test]
fn more_rows_than_one_sum_takes() {
    let host = rotating(Attention::new().pattern(Pattern::window(3, 3)));
    Problem::new(host, 3, 401).assert_right(&full_engine().with_tiling(Tiling::Cpu));
}

#[test]
#[ignore = "needs cooperative matrices"]
fn with_half_precision_heads_in_the_matrix_tiling() {
    let host = HostLayer { element: F16, ..longformer(GlobalForm::Separate) };
    Problem::new(host, 2, 40).assert_right(&crate::matrix::AUTO.with_tiling(Tiling::Matrix));
}

#[test]
fn bigbird_with_dropout_gives_the_same_bits_twice() {
    let engine = &full_engine();
    let attention = Attention::new().pattern(Pattern::bigbird(4, 2, 3, 9)).dropout(0.25);
    let problem = Problem::new(HostLayer::new(attention), 2, 40);
    let first = problem.assert_right(engine);
    assert_ne!(first, Problem { dropout_seed: 8, ..problem.clone() }.assert_right(engine));
    assert_eq!(first, problem.assert_right(engine));
}

#[test]
fn each_scheme_with_a_bias_and_sinks() {
    for scheme in SCHEMES {
        let (positioned, mut extras) = under(scheme, 4, (8, 8));
        extras.push((Input::Bias, noise(&[4, 1, 15], 4).into()));
        extras.push((Input::Sinks, noise(&[4], 5).into()));
        let host = HostLayer::new(positioned);
        Problem { extras, ..Problem::new(host, 2, 15) }.assert_right(&full_engine());
    }
}

#[test]
fn half_precision_and_partial_rotations_at_odd_sizes() {
    for (element, is_interleaved) in [(F16, true), (BF16, false), (F32, true), (F32, false)] {
        let host = HostLayer {
            widths: (13, 13),
            sizes: (5, 7),
            heads: (3, 1),
            rotary: Some(HostRotary { is_interleaved, size: 4, base: 100.0 }),
            element,
            ..HostLayer::new(Attention::new().causal(true))
        };
        Problem::new(host, 2, 19).assert_right(&full_engine());
    }
}

/// `problem` gives the same with NaN in its padded rows as with zeros as their output's gradient.
fn check_padding(engine: &Engine, problem: &Problem, lengths: &[usize]) {
    let (mut clean, mut spoiled) = (problem.clone(), problem.clone());
    for (item, &length) in lengths.iter().enumerate() {
        // One column stays finite, and so reaches the output's bias.
        let rows = s![item, length.., 1..];
        clean.grad_output.slice_mut(rows).fill(0.0);
        spoiled.grad_output.slice_mut(rows).fill(f32::NAN);
        spoiled.input.slice_mut(rows).fill(f32::NAN);
    }
    spoiled.assert_gives(engine, &clean.expected());
}

#[test]
fn padding_may_hold_nan() {
    let lengths = [70, 66, 17, 0];
    let mask = Array2::from_shape_fn((4, 70), |(item, row)| row < lengths[item]);
    let masks = [Input::KeyMask, Input::QueryMask].map(|input| (input, mask.clone().into()));
    for (engine, global_form) in
        [(&full_engine(), GlobalForm::Separate), (&cramped_engine(), GlobalForm::Replacing)]
    {
        let plain = Problem::new(longformer(global_form), 4, 70);
        check_padding(engine, &Problem { extras: masks.to_vec(), ..plain.clone() }, &lengths);
        check_padding(engine, &Problem { padded_lengths: Some(lengths.into()), ..plain }, &lengths);
    }
    let lengths: Vec<_> = (0..37).map(|item| item % 5).collect();
    let many = Problem::new(rotating(Attention::new()), 37, 4);
    check_padding(
        &full_engine(),
        &Problem { padded_lengths: Some(lengths.clone()), ..many },
        &lengths,
    );
}

#[test]
fn an_overflow_in_a_real_row_shows() {
    let engine = &full_engine();
    let mut problem = Problem::new(rotating(Attention::new()), 1, 9);
    let expected = problem.expected();
    problem.padded_lengths = Some(vec![5]);
    problem.grad_output[[0, 4, 0]] = f32::INFINITY;
    let (call, (gradients, tensors)) = (problem.call(engine), problem.gradients(engine, &expected));
    let (layer, weights) = (problem.host.layer(), problem.host.weights(engine));
    let plan = engine.plan_layer_backward(&layer, &weights, &call, &gradients).unwrap();
    run(engine, plan.recording(&saved(engine, &layer, &weights, call), &gradients));
    for (of, tensor) in expected.keys().zip(&tensors) {
        assert!(download(engine, tensor).iter().any(|value| !value.is_finite()), "{of:?}");
    }
}

#[test]
fn each_gradient_alone() {
    let [separate, replacing] = [GlobalForm::Separate, GlobalForm::Replacing]
        .map(|form| Problem::new(longformer(form), 2, 20));
    let sinks = Problem { extras: vec![(Input::Sinks, noise(&[4], 5).into())], ..cross(9, 21) };
    let choices: [(_, &[_]); 3] = [
        (separate, &[Weight(KeyGlobal), Bias(QueryGlobal), Weight(Value), Bias(Output)]),
        (replacing, &[Weight(KeyGlobal), Bias(Query), Weight(Output)]),
        (sinks, &[GradientOf::Input, Memory, Extra(Input::Sinks)]),
    ];
    for (problem, wanted) in choices {
        let all = problem.expected();
        for of in wanted {
            problem.assert_gives(&full_engine(), &[(*of, all[of].clone())].into());
        }
    }
}

#[test]
fn fewer_gradients_take_fewer_shaders_and_less_memory() {
    let problem = Problem::new(HostLayer::new(Attention::new()), 2, 20);
    let all = problem.expected();
    // No other test's shaders may be there.
    let engine = &Engine::open_blocking().unwrap();
    let (layer, weights) = (problem.host.layer(), problem.host.weights(engine));
    let forward_engine = Engine::new(engine.device(), engine.queue());
    let saved = saved(&forward_engine, &layer, &weights, problem.call(engine));
    let costs = [Bias(Output), Weight(Output), Weight(Value), GradientOf::Input].map(|of| {
        engine.release_scratch();
        let (gradients, _) = problem.gradients(engine, &[(of, all[&of].clone())].into());
        let plan = engine
            .plan_layer_backward(&layer, &weights, &problem.call(engine), &gradients)
            .unwrap();
        let mut encoder = engine.device().create_command_encoder(&Default::default());
        plan.encode(&mut encoder, &saved, &gradients).unwrap();
        (engine.pipeline_count(), engine.scratch_bytes())
    });
    assert!(costs.is_sorted_by(|less, more| less.0 < more.0 && less.1 < more.1), "{costs:?}");
}

#[test]
fn one_plan_serves_other_lengths_and_adds_or_replaces() {
    let engine = &full_engine();
    let host = HostLayer { element: F16, ..HostLayer::new(Attention::new()) };
    let with_sinks = |batch, length| Problem {
        extras: vec![(Input::Sinks, noise(&[4], 5).into())],
        ..Problem::new(host.clone(), batch, length)
    };
    let planned = with_sinks(2, 20);
    let (gradients, _) = planned.gradients(engine, &planned.expected());
    let (layer, weights, call) = (host.layer(), host.weights(engine), planned.call(engine));
    let forward = engine.plan_layer(&layer, &weights, &call).unwrap();
    let plan = engine.plan_layer_backward(&layer, &weights, &call, &gradients).unwrap();
    let pipelines = engine.pipeline_count();
    for problem in [with_sinks(3, 1), with_sinks(1, 77)] {
        let mut expected = problem.expected();
        let (replacing, tensors) = problem.gradients(engine, &expected);
        let all = expected.keys().zip(&tensors);
        let adding = all.fold(replacing.clone(), |all, (&of, own)| all.adding_to(of, own));
        let (recording, saved) = forward.saving(problem.call(engine)).unwrap();
        run(engine, Ok(recording));
        for gradients in [replacing, adding] {
            run(engine, plan.recording(&saved, &gradients));
        }
        expected.values_mut().for_each(|once| *once *= 2.0);
        assert_hold(engine, &tensors, &expected);
    }
    assert_eq!(engine.pipeline_count(), pipelines);
}

#[test]
fn a_residual_in_place_with_packed_weights_and_strided_tokens() {
    let (engine, problem) = (&full_engine(), Problem::new(rotating(Attention::new()), 2, 9));
    let (host, all) = (&problem.host, problem.expected());
    let parts = [QUERY, KEY, VALUE].map(|role| host.parameters(role));
    let weight = concatenate(Axis(0), &parts.each_ref().map(|(weight, _)| weight.view())).unwrap();
    let bias = concatenate(Axis(0), &parts.each_ref().map(|(_, bias)| bias.view())).unwrap();
    let packed =
        LinearWeights::new(engine.upload(weight).unwrap()).with_bias(engine.upload(bias).unwrap());
    let of_packed = LinearWeights::new(poisoned(engine, F32, &[64, 24])).with_bias(poisoned(
        engine,
        F32,
        &[64],
    ));
    let [[query, key, value], of_parts] = [packed, of_packed]
        .map(|whole| [0..32, 32..48, 48..64].map(|outputs| whole.outputs(outputs).unwrap()));
    let unbiased = LinearWeights::new(engine.upload(host.parameters(OUTPUT).0).unwrap());
    assert!(unbiased.bias().is_none());
    let weights = LayerWeights::new(query, key, value, unbiased);

    // As `[L, B, width]` in memory.
    let by_row = |array: &Array3<f32>| {
        let stored = upload_as(engine, &array.view().permuted_axes([1, 0, 2]), F32);
        stored.with_layout(Layout::new(F32, [9, 2, 24]).swap_axes(0, 1).unwrap())
    };
    let (output, stream) = (engine.upload(&problem.input).unwrap(), by_row(&problem.grad_output));
    let mut found = std::collections::BTreeMap::from([(GradientOf::Input, stream.clone())]);
    let mut gradients = LayerGradients::new(&stream).adding_to(GradientOf::Input, &stream);
    for (projection, part) in [Query, Key, Value].into_iter().zip(of_parts) {
        for (of, own) in
            [(Weight(projection), part.weight()), (Bias(projection), part.bias().unwrap())]
        {
            gradients = gradients.with(of, &own);
            found.insert(of, own);
        }
    }
    let call = LayerCall::new(&by_row(&problem.input), &output);
    let plan = engine.plan_layer_backward(&host.layer(), &weights, &call, &gradients).unwrap();
    run(engine, plan.recording(&saved(engine, &host.layer(), &weights, call), &gradients));

    let mut expected: Expected = found.keys().map(|&of| (of, all[&of].clone())).collect();
    *expected.get_mut(&GradientOf::Input).unwrap() += &problem.grad_output.mapv(f64::from);
    assert_hold(engine, &Vec::from_iter(found.into_values()), &expected);
    assert_eq!(download(engine, &output), problem.input.into_dyn());
}

const _: () = {
    const fn can_live_between_frames<T: Send + Sync + 'static>() {}
    can_live_between_frames::<(LayerBackwardPlan, LayerGradients<Tensor>)>();
};
