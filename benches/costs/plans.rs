//! What making and reusing a plan costs.

use std::time::Instant;

use ndarray::Array2;
use pollster::block_on;
use wgpu_attention::{
    Attention, Element, Engine, Input, KvCache, Layer, LayerCall, LayerPlan, LayerWeights, Layout,
    Layouts, Lengths, LinearWeights, Outputs, Pattern, Tensor, Tensors, wgpu,
};

use crate::workloads::{Prepared, Workload, is_timed_run};
use crate::{median, time_in_rounds};

/// Prints the fastest of each of two times, and the second over the first.
fn print_pair(names: [String; 2], rounds: &[Vec<f64>]) {
    for (index, name) in names.iter().enumerate() {
        let fastest = rounds.iter().map(|round| round[index]).fold(f64::INFINITY, f64::min);
        let ratio = median(rounds.iter().map(|round| round[index] / round[0]).collect());
        println!("{name:42} {:9.2} ms {ratio:7.2}×", fastest * 1e3);
    }
}

pub(crate) fn long_causal_call(engine: &Engine) {
    let lengths = if is_timed_run() { [131_072, 1_310_720] } else { [100, 1000] };
    let plan = |tokens| {
        let layout = Layout::new(Element::F32, [tokens, 64]);
        let inputs = Layouts::new(layout, layout, layout);
        engine.plan(&Attention::new().causal(true), &inputs, &Outputs::new(layout)).unwrap()
    };
    let mebibytes = |tokens| plan(tokens).scratch_bytes() >> 20;
    let names = lengths.map(|tokens| format!("{tokens} tokens, {} MiB", mebibytes(tokens)));
    let rounds = time_in_rounds(&lengths, |&tokens| {
        let start = Instant::now();
        let _planned = plan(tokens);
        let time = start.elapsed();
        release_uploads(engine);
        time
    });
    print_pair(names, &rounds);
}

/// The host's time to schedule and record a call of 32 heads on 8 key heads, at a new length.
pub(crate) fn scheduling(engine: &Engine) {
    let tokens = if is_timed_run() { 16_384 } else { 200 };
    let allocate = |heads| engine.allocate(Layout::new(Element::F16, [heads, tokens, 64])).unwrap();
    let tensors = [32, 8, 8, 32].map(allocate);
    let call = |length| {
        let [q, k, v, output] = tensors
            .each_ref()
            .map(|own| Tensor::new(own.buffer(), own.layout().narrow(1, 0..length).unwrap()));
        (Tensors::new(q, k, v), Outputs::new(output))
    };
    for (name, attention) in [
        ("dense", Attention::new()),
        ("causal", Attention::new().causal(true)),
        ("window of 256 each side", Attention::new().pattern(Pattern::window(256, 256))),
    ] {
        let (inputs, outputs) = call(tokens);
        let plan = engine.plan(&attention, &inputs, &outputs).unwrap();
        let times = (tokens - 15..tokens).map(|length| {
            let ((inputs, outputs), start) = (call(length), Instant::now());
            let _recorded = plan.recording(&inputs, &outputs).unwrap();
            let time = start.elapsed().as_secs_f64();
            release_uploads(engine);
            time
        });
        println!("{name:42} {:9.2} ms", median(times.collect()) * 1e3);
    }
}

/// The queue holds on to schedules until it has taken them.
fn release_uploads(engine: &Engine) {
    engine.queue().submit([]);
    engine.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
}

pub(crate) fn prompt(engine: &Engine) {
    let (tokens, width) = if is_timed_run() { (1024, 512) } else { (40, 128) };
    let layer = Layer::full(width, 8).causal(true);
    let filled = |rows| {
        engine
            .upload(Array2::from_shape_fn((rows, width), |(a, b)| ((a * b) as f32).sin() / 20.0))
            .unwrap()
    };
    let [q, k, v, out] = [(); 4].map(|()| LinearWeights::new(filled(width)));
    let (weights, x, y) = (LayerWeights::new(q, k, v, out), filled(tokens), filled(tokens));
    let cache = || KvCache::new(engine, layer.cache_shape(1, tokens)).unwrap();
    let plans = [tokens, 1].map(|rows| {
        let layout = Layout::new(Element::F32, [rows, width]);
        engine
            .plan_layer(&layer, &weights, &LayerCall::new(&layout, &layout).appending(&mut cache()))
            .unwrap()
    });
    let time = |plan: &LayerPlan| {
        let recording = plan.recording(LayerCall::new(&x, &y).appending(&mut cache())).unwrap();
        block_on(engine.time(&recording)).unwrap()
    };
    plans.iter().for_each(|plan| _ = time(plan));
    let names = ["planned for the prompt", "planned for one token"].map(String::from);
    print_pair(names, &time_in_rounds(&plans, time));
}

/// The host's time to record decoding steps, each at a new length, 32 to a submission as a
/// model's layers would be. A software driver has just emptied the caches for the first of them.
pub(crate) fn recording(engine: &Engine) {
    let Prepared { plan, inputs, outputs, .. } = Workload::decoding(4096).prepare(engine);
    let capacity = inputs.get(Input::K).unwrap().layout().shape()[2];
    let (device, pipelines) = (engine.device(), engine.pipeline_count());
    let (mut all, mut first) = (Vec::new(), Vec::new());
    for _ in 0..if is_timed_run() { 9 } else { 1 } {
        let mut encoder = device.create_command_encoder(&Default::default());
        for length in capacity - 32..capacity {
            let start = Instant::now();
            plan.encode(&mut encoder, &inputs.clone().lengths(Lengths::cached([length])), &outputs)
                .unwrap();
            all.push(start.elapsed().as_secs_f64() * 1e6);
        }
        first.push(all[all.len() - 32]);
        engine.queue().submit([encoder.finish()]);
        device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }
    let [all, first] = [all, first].map(median);
    let compiled = engine.pipeline_count() - pipelines;
    println!("median {all:.0} µs, first of a submission {first:.0} µs, {compiled} new pipelines");
}
