//! The device API on an application's wgpu 30 device.

use pollster::block_on;
use wgpu_attention::ndarray::{Array2, Array3, ArrayD, arr2, array};
use wgpu_attention::wgpu30::{
    Engine, Kernel, KvCache, LayerCall, LayerWeights, Merge, Tensor, Tiling,
};
use wgpu_attention::{
    Arrays, Attention, Biases, Checkpoint, Element, Input, Layer, Layout, Outputs, Pattern,
    Position, Rotary, WeightNames, reference,
};

fn open() -> (wgpu_30::Device, wgpu_30::Queue) {
    let descriptor = wgpu_30::InstanceDescriptor::new_without_display_handle_from_env();
    let adapter = block_on(wgpu_30::Instance::new(descriptor).request_adapter(&Default::default()));
    let adapter = adapter.expect("the tests need a GPU or lavapipe");
    block_on(adapter.request_device(&Default::default())).unwrap()
}

#[track_caller]
fn assert_holds(engine: &Engine, tensor: &Tensor, expected: &ArrayD<f32>) {
    let found = block_on(engine.download(tensor)).unwrap();
    assert_eq!(found.shape(), expected.shape());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= 5e-5, "{found}, not {expected}");
    }
}

#[test]
fn both_kernels_record_into_a_wgpu_30_encoder() {
    let (device, queue) = open();
    let engine = Engine::new(&device, &queue);

    let mut random = fastrand::Rng::with_seed(30);
    let mut noise = || 4.0 * random.f32() - 2.0;
    let [q, k, v] = [(); 3].map(|()| Array3::from_shape_simple_fn((2, 70, 12), &mut noise));
    let table = Array2::from_shape_simple_fn((32, 2), noise);
    let arrays = Arrays::new(q, k, v).with(Input::T5Table, table);
    let attention =
        Attention::new().position(Position::t5_two_way(128)).pattern(Pattern::bigbird(8, 2, 3, 1));
    let expected = reference::attend(&attention, &arrays).unwrap().output;

    let inputs = engine.upload_all(&arrays).unwrap();
    for kernel in [Kernel::Fused, Kernel::Staged] {
        let output = engine.allocate(Layout::new(Element::F32, [1, 2, 70, 12])).unwrap();
        let outputs = Outputs::new(output);
        let plan = engine.with_kernel(kernel).plan(&attention, &inputs, &outputs).unwrap();
        let mut encoder = device.create_command_encoder(&Default::default());
        plan.encode(&mut encoder, &inputs, &outputs).unwrap();
        queue.submit([encoder.finish()]);

        let found = block_on(engine.download(outputs.output())).unwrap();
        assert_eq!(found.shape(), expected.shape());
        for (&found, expected) in found.iter().zip(&expected) {
            assert!((f64::from(found) - expected).abs() <= 5e-5, "{kernel:?}: {found}, {expected}");
        }
    }
}

#[test]
fn a_llama_layer_decodes_through_a_cache() {
    let (device, queue) = open();
    // Left to itself, the engine would not take the tiled projection for so small a prompt.
    let engine = Engine::new(&device, &queue).with_tiling(Tiling::Gpu);
    let checkpoint = Checkpoint::new(include_bytes!("vectors/layers/llama.safetensors")).unwrap();
    let shape @ [batch, tokens, width] = [2, 24, 32];
    let [x, expected] =
        ["x", "expected"].map(|name| engine.load(&checkpoint, name, &shape).unwrap());
    let rotary = Rotary::split_half().base(100_000.0);
    let layer = Layer::full(width, 4).key_heads(2).causal(true).rotary(rotary);
    let names = WeightNames::new("q_proj", "k_proj", "v_proj", "o_proj")
        .leaving_out("x")
        .leaving_out("expected");
    let weights = LayerWeights::load(&engine, &layer, &checkpoint, &names, Biases::None).unwrap();

    let mut cache = KvCache::new(&engine, layer.cache_shape(batch, tokens)).unwrap();
    let in_place = |rows| {
        let part = x.with_layout(x.layout().narrow(1, rows).unwrap());
        LayerCall::new(&part, &part)
    };
    let plan = engine.plan_layer(&layer, &weights, &in_place(0..20).appending(&mut cache)).unwrap();
    let mut encoder = device.create_command_encoder(&Default::default());
    for rows in std::iter::once(0..20).chain((20..tokens).map(|row| row..row + 1)) {
        plan.encode(&mut encoder, in_place(rows).appending(&mut cache)).unwrap();
    }
    queue.submit([encoder.finish()]);
    assert_holds(&engine, &x, &block_on(engine.download(&expected)).unwrap());
}

#[test]
fn two_results_merge_by_their_weights() {
    let (device, queue) = open();
    let engine = Engine::new(&device, &queue);
    let part = |output: [f32; 2], weight: f32| {
        Outputs::new(engine.upload(arr2(&[output])).unwrap())
            .with_statistics(engine.upload(array![weight.ln(), 1.0]).unwrap())
    };
    let (first, second) = (part([4.0, 0.0], 1.0), part([8.0, -4.0], 3.0));
    let merge = Merge::new(&engine, &first, &second, &first).unwrap();
    block_on(engine.submit(&merge.recording(&first, &second, &first).unwrap())).unwrap();
    assert_holds(&engine, first.output(), &array![[7.0, -3.0]].into_dyn());
}
