//! A layer on a paged cache gives what the host gives for each sequence alone.

use ndarray::{Array2, Array3, ArrayD, Axis, Ix2, concatenate, s};
use wgpu_attention::Element::{self, BF16, F16, F32};
use wgpu_attention::{
    Attention, Custom, Engine, Input, KvCache, LayerCall, LayerPlan, Layout, PagedCache, Paging,
    Position,
};

use crate::layers::host::{HostLayer, HostRotary};
use crate::layers::{download, poisoned, run};
use crate::support::{assert_close, both_tilings, cramped_engine, noise, tolerance};

pub(super) const ROTARY: HostRotary = HostRotary { is_interleaved: false, size: 8, base: 100.0 };

pub(super) fn llama() -> HostLayer {
    HostLayer { rotary: Some(ROTARY), ..HostLayer::new(Attention::new().causal(true)) }
}

/// Odd sizes, a norm, and a rotation of only some columns.
fn unusual(element: Element) -> HostLayer {
    let attention = Attention::new().causal(true).position(Position::alibi());
    let rotary = Some(HostRotary { is_interleaved: true, size: 6, ..ROTARY });
    let (sizes, widths, norm_epsilon) = ((35, 5), (22, 22), Some(0.1));
    HostLayer { sizes, widths, rotary, norm_epsilon, element, ..HostLayer::new(attention) }
}

pub(super) fn tokens(host: &HostLayer, count: usize, seed: u64) -> Array2<f32> {
    noise(&[count, host.widths.0], seed).into_dimensionality::<Ix2>().unwrap()
}

pub(super) fn expected(host: &HostLayer, tokens: &Array2<f32>) -> Array2<f32> {
    let tokens = tokens.clone().insert_axis(Axis(0));
    host.apply(&tokens, &tokens, &[]).remove_axis(Axis(0))
}

pub(super) fn planned(
    engine: &Engine,
    host: &HostLayer,
    sequences: usize,
) -> (PagedCache, LayerPlan) {
    let (layer, tokens) = (host.layer(), Layout::new(F32, [20, host.widths.0]));
    let (shape, paging) =
        (layer.cache_shape(sequences, 50), Paging::new(3 * sequences + 9, 4).layers(2));
    let mut cache = PagedCache::new(engine, shape, paging).unwrap();
    let call = LayerCall::new(&tokens, &tokens).paged(&mut cache, 0);
    let plan = engine.plan_layer(&layer, &host.weights(engine), &call).unwrap();
    (cache, plan)
}

/// Runs the batch that has begun through both layers of the cache, which must agree.
fn through(
    engine: &Engine,
    plan: &LayerPlan,
    cache: &mut PagedCache,
    rows: &Array2<f32>,
) -> ArrayD<f32> {
    let [first, second] = [0, 1].map(|layer| {
        let tokens = engine.upload(rows).unwrap();
        run(engine, plan.recording(LayerCall::new(&tokens, &tokens).paged(cache, layer)));
        download(engine, &tokens)
    });
    assert_eq!(first, second);
    first
}

/// Each step gives each sequence so many tokens.
fn check_steps(engine: &Engine, host: &HostLayer, steps: &[&[usize]]) {
    let (mut cache, plan) = planned(engine, host, steps[0].len());
    let texts: Vec<_> = (0..steps[0].len() as u64).map(|seed| tokens(host, 30, seed)).collect();
    let sequences: Vec<_> =
        texts.iter().map(|text| (cache.add().unwrap(), expected(host, text))).collect();
    for counts in steps {
        let (mut batch, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for (((sequence, output), text), &count) in sequences.iter().zip(&texts).zip(*counts) {
            let start = cache.length(*sequence).unwrap();
            batch.push((*sequence, count));
            inputs.push(text.slice(s![start..start + count, ..]));
            outputs.push(output.slice(s![start..start + count, ..]));
        }
        cache.begin(&batch).unwrap();
        let found = through(engine, &plan, &mut cache, &concatenate(Axis(0), &inputs).unwrap());
        let expected = concatenate(Axis(0), &outputs).unwrap().into_dyn();
        assert_close("output", &found, &expected, tolerance(F32));
    }
}

#[test]
fn prompts_and_single_tokens_share_a_batch() {
    let steps: [&[_]; 6] =
        [&[13, 2, 0], &[1, 1, 9], &[1, 1, 1], &[0, 1, 0], &[0, 0, 0], &[3, 1, 1]];
    for (engine, element) in both_tilings().iter().zip([F16, BF16]) {
        check_steps(engine, &llama(), &steps);
        check_steps(engine, &unusual(element), &steps);
    }
    check_steps(&cramped_engine(), &llama(), &steps);
}

#[test]
fn many_sequences_take_a_step_together() {
    for engine in &both_tilings() {
        check_steps(engine, &llama(), &[&[2; 37], &[1; 37], &[1; 37]]);
    }
}

#[test]
fn the_norm_serves_no_cache_and_a_flat_one() {
    let (engine, host) = (&both_tilings()[0], unusual(F16));
    let (layer, weights) = (host.layer(), host.weights(engine));
    let text: Array3<f32> = noise(&[2, 9, 22], 1).into_dimensionality().unwrap();
    let expected = host.apply(&text, &text, &[]);
    let mut cache = KvCache::new(engine, layer.cache_shape(2, 9)).unwrap();
    for (rows, is_cached) in [(0..9, false), (0..7, true), (7..8, true), (8..9, true)] {
        let (own, output) = (s![.., rows.clone(), ..], poisoned(engine, F32, &[2, rows.len(), 22]));
        let call = LayerCall::new(&engine.upload(text.slice(own)).unwrap(), &output);
        let call = if is_cached { call.appending(&mut cache) } else { call };
        run(engine, engine.plan_layer(&layer, &weights, &call).unwrap().recording(call));
        assert_close(
            "output",
            &download(engine, &output),
            &expected.slice(own).into_dyn(),
            tolerance(F32),
        );
    }
}

#[test]
fn the_accepted_path_of_a_draft_tree_goes_on_as_if_it_had_been_decoded() {
    const PROMPT: usize = 5;
    // Each draft's ancestors and itself.
    let paths: [&[usize]; 5] = [&[0], &[1], &[0, 2], &[1, 3], &[1, 3, 4]];
    let (engine, host) = (&both_tilings()[0], llama());
    let (prompt, drafts, next) =
        (tokens(&host, PROMPT, 1), tokens(&host, 5, 2), tokens(&host, 1, 3));
    let text = |path| concatenate![Axis(0), prompt, drafts.select(Axis(0), path)];
    let (mut cache, plan) = planned(engine, &host, 1);
    let sequence = cache.add().unwrap();
    cache.begin(&[(sequence, PROMPT)]).unwrap();
    through(engine, &plan, &mut cache, &prompt);

    let sees = Array2::from_shape_fn((5, 5), |(row, draft)| f32::from(paths[row].contains(&draft)));
    let tree = Custom::new()
        .tensor("sees", Input::User0)
        .visible("return j < 5 || user_sees(i - 5, j - 5) > 0.0;");
    let [input, sees] = [drafts.view().into_dyn(), sees.view().into_dyn()]
        .map(|array| engine.upload(array).unwrap());
    let output = poisoned(engine, F32, &[5, 24]);
    cache.begin(&[(sequence, 5)]).unwrap();
    for layer in 0..2 {
        let call = LayerCall::new(&input, &output)
            .paged(&mut cache, layer)
            .with(Input::User0, &sees)
            .positions(paths.map(|path| (PROMPT + path.len() - 1) as i64));
        let plan =
            engine.plan_layer(&host.layer().custom(tree.clone()), &host.weights(engine), &call);
        run(engine, plan.unwrap().recording(call));
    }
    let found = download(engine, &output);
    for (row, path) in paths.into_iter().enumerate() {
        let expected = expected(&host, &text(path));
        assert_close(
            "a draft",
            &found.slice(s![row, ..]),
            &expected.slice(s![-1, ..]),
            tolerance(F32),
        );
    }

    run(engine, cache.keep_path(sequence, PROMPT, paths[4]));
    cache.begin(&[(sequence, 1)]).unwrap();
    let expected = expected(&host, &concatenate![Axis(0), text(paths[4]), next]);
    let found = through(engine, &plan, &mut cache, &next);
    assert_close(
        "the next token",
        &found.slice(s![0, ..]),
        &expected.slice(s![-1, ..]),
        tolerance(F32),
    );
}
