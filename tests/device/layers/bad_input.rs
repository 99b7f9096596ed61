//! Each mistake gets an error that names it, and changes nothing.

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use wgpu_attention::Element::{F16, F32, U8, U32};
use wgpu_attention::{
    Attention, Biases, CacheShape, Checkpoint, Error, GlobalForm, Input, KvCache, Layer, LayerCall,
    LayerPlan, LayerWeights, Layout, Linear, LinearWeights, Merge, Outputs, Pattern, Projection,
    Result, Rotary, Rotation, Tensor, WeightNames,
};

use super::host::HostLayer;
use super::{download, run, stored};
use crate::support::{assert_refused, full_engine};

fn zeros<const RANK: usize>(shape: [usize; RANK]) -> Tensor {
    full_engine().allocate(Layout::new(F32, shape)).unwrap()
}

fn file(tensors: &[(&str, Dtype, &[usize])], bytes: &[u8]) -> Vec<u8> {
    let views = tensors.iter().map(|&(name, dtype, shape)| {
        let size = shape.iter().product::<usize>() * dtype.bitsize() / 8;
        (name, TensorView::new(dtype, shape.to_vec(), &bytes[..size]).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

fn plan(host: &HostLayer, call: &LayerCall<'_, Tensor>) -> Result<LayerPlan> {
    full_engine().plan_layer(&host.layer(), &host.weights(&full_engine()), call)
}

#[test]
fn weights_in_a_file_are_named_with_the_shape_expected() {
    let tensors: [(_, _, &[_]); 6] = [
        ("a.q.weight", Dtype::F32, &[8, 8]),
        ("a.k.weight", Dtype::F16, &[4, 8]),
        ("a.turned.weight", Dtype::F32, &[8, 4]),
        ("a.biased.weight", Dtype::F32, &[4, 8]),
        ("a.biased.bias", Dtype::F32, &[8]),
        ("a.bytes.weight", Dtype::I8, &[4, 8]),
    ];
    let bytes = file(&tensors, &[0; 256]);
    let (checkpoint, layer) = (Checkpoint::new(&bytes).unwrap(), Layer::full(8, 2).key_heads(1));
    let load = |layer: &Layer, value| {
        let names = WeightNames::new("q", "k", value, "q").within("a");
        let names = ["turned", "biased", "bytes"].into_iter().fold(names, WeightNames::leaving_out);
        let biases =
            if value == "biased" { Biases::Of(&[Projection::Value]) } else { Biases::None };
        LayerWeights::load(&full_engine(), layer, &checkpoint, &names, biases)
    };
    load(&layer, "k").unwrap();
    assert_refused(load(&layer, "v"), "a.v.weight: expected a tensor of shape [4, 8], found none");
    assert_refused(
        load(&layer, "turned"),
        "a.turned.weight: expected [4, 8], found [8, 4] (transposed?)",
    );
    assert_refused(load(&layer, "biased"), "a.biased.bias: expected [4], found [8]");
    assert_refused(
        load(&layer, "bytes"),
        "a.bytes.weight: expected F32, F16, BF16 or F64, found I8",
    );
    let longformer = Layer::longformer(8, 2, 4, [0]).key_heads(1);
    assert_refused(load(&longformer, "k"), "the global query projection: expected its name");
    assert!(matches!(Checkpoint::new(&bytes[..bytes.len() - 1]), Err(Error::Format(_))));
}

#[test]
fn loading_keeps_half_precision_and_narrows_f64() {
    let halves = [0x3c00_u16, 0x4000, 0xc200];
    let files = [
        (file(&[("w", Dtype::F16, &[3])], &halves.map(u16::to_le_bytes).concat()), F16, 8),
        (
            file(&[("w", Dtype::F64, &[3])], &[1.0, 2.0, -3.0].map(f64::to_le_bytes).concat()),
            F32,
            12,
        ),
    ];
    for (bytes, element, size) in files {
        let tensor = full_engine().load(&Checkpoint::new(&bytes).unwrap(), "w", &[3]).unwrap();
        assert_eq!((tensor.layout().element(), tensor.buffer().size()), (element, size));
        assert_eq!(download(&full_engine(), &tensor).as_slice().unwrap(), [1.0, 2.0, -3.0]);
    }
}

#[test]
fn weights_on_the_device_are_named_with_the_shape_expected() {
    let (tokens, square) = (Layout::new(F32, [1, 3, 8]), || LinearWeights::new(zeros([8, 8])));
    let plan = |layer: &Layer, weights: &LayerWeights| {
        full_engine().plan_layer(layer, weights, &LayerCall::new(&tokens, &tokens))
    };
    let with_key = |key| LayerWeights::new(square(), key, square(), square());
    let full = Layer::full(8, 2);
    let short = zeros([4]).with_layout(Layout::new(F32, [8, 8]));
    let integers = zeros([64]).with_layout(Layout::new(U32, [8, 8]));
    for (key, message) in [
        (LinearWeights::new(zeros([8, 6])), "weight: expected [8, 8], found [8, 6]"),
        (square().with_bias(zeros([7])), "bias: expected [8], found [7]"),
        (LinearWeights::new(short), "weight: expected at least 256 bytes"),
        (LinearWeights::new(integers), "weight: expected f32, f16 or bf16, found u32"),
    ] {
        assert_refused(plan(&full, &with_key(key)), &format!("the key projection's {message}"));
    }
    let plain = with_key(square());
    let missing = "the global query projection: expected a weight of shape [8, 8]";
    assert_refused(plan(&Layer::longformer(8, 2, 2, [0]), &plain), missing);
    let unused = plain.clone().with_global(square(), square(), square());
    assert_refused(plan(&full, &unused), "the global query projection: expected a global form");

    for (layer, message) in [
        (Layer::full(8, 0), "heads: expected at least 1"),
        (Layer::full(8, 3), "heads: expected a divisor of the width"),
        (Layer::full(usize::MAX, 1), "width: expected at most"),
        (full.clone().key_heads(0), "key_heads: expected a divisor of 2"),
        (full.clone().head_size(usize::MAX), "head_size: expected at most"),
        (full.clone().global_form(GlobalForm::Replacing), "pattern: expected a global part"),
        (full.clone().rotary(Rotary::split_half().size(6)), "rotary size"),
    ] {
        assert_refused(plan(&layer, &plain), message);
    }
}

#[test]
fn calls_that_do_not_fit_the_layer() {
    let (host, x) = (HostLayer::new(Attention::new()), zeros([2, 9, 24]));
    let plan = plan(&host, &LayerCall::new(&x, &x)).unwrap();
    let half = x.with_layout(Layout::new(F16, [2, 9, 24]));
    let [early, late] = [0..5, 4..9].map(|rows| x.with_layout(x.layout().narrow(1, rows).unwrap()));
    let cache = |shape| KvCache::new(&full_engine(), shape).unwrap();
    let (fitting, narrow) =
        (cache(host.layer().cache_shape(2, 9)), cache(CacheShape::new(2, 2, 9, 4)));
    for (call, message) in [
        (LayerCall::new(&zeros([2, 9, 20]), &x), "input: expected [2, 9, 24], found [2, 9, 20]"),
        (LayerCall::new(&x, &zeros([2, 8, 24])), "output: expected [2, 9, 24], found [2, 8, 24]"),
        (LayerCall::new(&x, &x).memory(&zeros([1, 4, 24])), "memory: expected [2, 4, 24]"),
        (LayerCall::new(&half, &zeros([2, 9, 24])), "input: expected f32, as planned, found f16"),
        (LayerCall::new(&zeros([2, 9, 24]), &half), "output: expected f32, as planned, found f16"),
        (LayerCall::new(&early, &late), "output: expected no overlap with input"),
        (LayerCall::new(&x, &x).with(Input::K, &x), "k: expected none, since the layer projects"),
        (LayerCall::new(&x, &x).with(Input::Sinks, &zeros([4])), "sinks: expected no such tensor"),
        (LayerCall::new(&x, &x).reading(&narrow), "the cache's keys: expected [2, 2, 9, 8]"),
        (LayerCall::new(&x, &x).reading(&fitting).memory(&x), "memory: expected none"),
    ] {
        assert_refused(plan.recording(call), message);
    }
    let mut of_halves = cache(host.layer().cache_shape(2, 9).element(F16));
    let call = LayerCall::new(&x, &x).appending(&mut of_halves);
    assert_refused(plan.recording(call), "k: expected f32, as planned, found f16");
    assert_eq!(of_halves.lengths(), [0, 0]);
}

#[test]
fn a_refused_step_leaves_the_cache_as_it_was() {
    let engine = &full_engine();
    let x = zeros([2, 5, 24]);
    let host = HostLayer::new(Attention::new().causal(true).pattern(Pattern::window(4, 0)));
    for (is_ring, message) in
        [(false, "at most 8 keys"), (true, "only keys that the ring still holds")]
    {
        let mut cache = KvCache::new(engine, host.layer().cache_shape(2, 8).ring(is_ring)).unwrap();
        let call = LayerCall::new(&x, &x).appending(&mut cache);
        let plan = plan(&host, &call).unwrap();
        run(engine, plan.recording(call));
        let keys = download(engine, &stored(engine, &cache, Input::K));
        let mut encoder = engine.device().create_command_encoder(&Default::default());
        assert_refused(
            plan.encode(&mut encoder, LayerCall::new(&x, &x).appending(&mut cache)),
            message,
        );
        engine.queue().submit([encoder.finish()]);
        assert_eq!(
            (cache.lengths(), download(engine, &stored(engine, &cache, Input::K))),
            (vec![5, 5], keys)
        );
    }
}

#[test]
fn global_tokens_and_forms_that_a_cache_cannot_serve() {
    let x = zeros([2, 5, 24]);
    let host = HostLayer::new(Attention::new().pattern(Pattern::global([8])));
    let mut cache = KvCache::new(&full_engine(), host.layer().cache_shape(2, 8)).unwrap();
    let call = LayerCall::new(&x, &x).appending(&mut cache);
    assert_refused(plan(&host, &call), "global token: expected a position below 8");
    let separate = HostLayer { global_form: GlobalForm::Separate, ..host };
    assert_refused(plan(&separate, &call), "the cache: expected none, since separate global");
}

#[test]
fn caches() {
    let shape = CacheShape::new(2, 2, 8, 8);
    let new = |shape| KvCache::new(&full_engine(), shape);
    assert_refused(new(CacheShape::new(2, 2, 0, 8)), "capacity: expected at least 1");
    assert_refused(new(shape.element(U8)), "the cache: expected f32, f16 or bf16, found u8");
    assert_refused(new(CacheShape::new(1 << 29, 1 << 29, 1 << 29, 8)), "max_buffer_size");

    let (mut cache, k) = (new(shape).unwrap(), zeros([2, 2, 3, 8]));
    let (integers, own) =
        (k.with_layout(Layout::new(U32, [2, 2, 3, 8])), stored(&full_engine(), &cache, Input::K));
    assert_refused(cache.append(&k, &zeros([2, 2, 4, 8])), "v: expected [2, 2, 3, 8]");
    assert_refused(cache.append(&integers, &k), "k: expected f32, f16 or bf16, found u32");
    assert_refused(cache.append(&own, &own), "k: expected a buffer other than the cache's");
    assert_refused(cache.append_last(&k, &k, &[4]), "counts: expected at most the 3 rows given");
    assert_refused(cache.append_last(&k, &k, &[]), "counts: expected [2 or 1], found [0]");
    assert_refused(cache.truncate(&[1, 1, 1]), "lengths: expected [2 or 1], found [3]");
    assert_eq!(cache.lengths(), [0, 0]);
}

#[test]
fn linear_maps() {
    let (weights, x) = (LinearWeights::new(zeros([8, 8])), zeros([9, 8]));
    let linear = Linear::new(&full_engine(), &weights, &x, &x).unwrap();
    assert_refused(linear.recording(&x, &x), "output: expected no overlap with input");
    assert_refused(linear.recording(&zeros([9, 4]), &x), "input: expected [9, 8], found [9, 4]");
    assert_refused(weights.outputs(4..9), "expected a range within 0..8");
    for weight in [zeros([8]), zeros([0, 8])] {
        let outcome = Linear::new(&full_engine(), &LinearWeights::new(weight), &x, &x);
        assert_refused(outcome, "weight: expected two axes, neither empty");
    }
}

#[test]
fn rotations() {
    let heads = zeros([2, 1, 3, 8]);
    let new = |rotary: Rotary| Rotation::new(&full_engine(), &rotary, &heads, &heads);
    for size in [0, 3, 10] {
        assert_refused(
            new(Rotary::interleaved().size(size)),
            "rotary size: expected an even number",
        );
    }
    for base in [0.0, -2.0, f64::NAN] {
        assert_refused(new(Rotary::split_half().base(base)), "rotary base");
    }
    assert_refused(new(Rotary::split_half().frequencies([f64::INFINITY])), "finite numbers");
    assert_refused(new(Rotary::split_half().size(8).frequencies([1.0])), "4, one for each pair");
    let rotation = new(Rotary::split_half()).unwrap();
    assert_refused(rotation.recording(&heads, &heads, &[0; 3]), "positions: expected [2 or 1]");
    let wide = zeros([2, 1, 3, 12]);
    assert_refused(rotation.recording(&wide, &wide, &[0]), "input: expected [2, 1, 3, 8]");
}

#[test]
fn merges() {
    let part = |rows| Outputs::new(zeros([1, 2, rows, 1])).with_statistics(zeros([1, 2, rows, 2]));
    let (first, second) = (part(3), part(3));
    let merge = Merge::new(&full_engine(), &first, &second, &first).unwrap();
    let bare = Outputs::new(second.output().clone());
    assert_refused(merge.recording(&first, &bare, &first), "second_statistics: expected those");
    assert_refused(merge.recording(&first, &part(4), &first), "second: expected [1, 2, 3, 1]");
    let half = bare.with_statistics(zeros([12]).with_layout(Layout::new(F16, [1, 2, 3, 2])));
    assert_refused(
        merge.recording(&first, &half, &first),
        "second_statistics: expected f32, found f16",
    );
    let over = Outputs::new(first.statistics().unwrap().with_layout(*first.output().layout()));
    assert_refused(merge.recording(&first, &second, &over), "no overlap with first_statistics");
}
