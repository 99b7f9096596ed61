//! Weights in the orders of transformers' modules, and in several shards.

use ndarray::{Array2, ArrayD, ArrayViewD, Axis, Slice};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use wgpu_attention::Element::{self, F16, F32};
use wgpu_attention::half::f16;
use wgpu_attention::{
    Biases, Checkpoint, Error, Layer, LayerWeights, Linear, LinearWeights, Projection, WeightNames,
};

use super::{download, noise_in, poisoned, run};
use crate::support::{assert_close, assert_refused, full_engine, noise, tolerance};

const TOKENS: usize = 3;
const HEADS: usize = 6;
const SIZE: usize = 3;
const WIDTH: usize = HEADS * SIZE;

fn file(tensors: &[(&str, &ArrayD<f32>)], element: Element) -> Vec<u8> {
    let bytes = |&value: &f32| match element {
        F16 => f16::from_f32(value).to_le_bytes().to_vec(),
        _ => value.to_le_bytes().to_vec(),
    };
    let data: Vec<Vec<u8>> =
        tensors.iter().map(|(_, array)| array.iter().flat_map(bytes).collect()).collect();
    let dtype = if element == F16 { Dtype::F16 } else { Dtype::F32 };
    let views = tensors.iter().zip(&data).map(|((name, array), data)| {
        (name, TensorView::new(dtype, array.shape().to_vec(), data).unwrap())
    });
    safetensors::serialize(views, None).unwrap()
}

fn input() -> Array2<f32> {
    noise(&[TOKENS, WIDTH], 9).into_dimensionality().unwrap()
}

/// Checks what a map makes of the input. `expected` has the tokens first, and any axes after.
#[track_caller]
fn assert_maps_to(weights: &LinearWeights, expected: &ArrayD<f32>) {
    let engine = &full_engine();
    let shape = [TOKENS, expected.len() / TOKENS];
    let (input, output) = (engine.upload(input()).unwrap(), poisoned(engine, F32, &shape));
    run(engine, Linear::new(engine, weights, &input, &output).unwrap().recording(&input, &output));
    let expected = expected.to_shape(&shape[..]).unwrap();
    assert_close("the projection", &download(engine, &output), &expected, tolerance(F32));
}

/// Views a packed module's result in a shape, and cuts one axis of that into three lengths.
fn split(
    packed: ArrayViewD<'_, f32>,
    view: &[usize],
    axis: usize,
    [q, k, v]: [usize; 3],
) -> [ArrayD<f32>; 3] {
    let viewed = packed.to_shape(view).unwrap();
    assert_eq!(view[axis], q + k + v);
    [0..q, q..q + k, q + k..q + k + v]
        .map(|part| viewed.slice_axis(Axis(axis), Slice::from(part)).to_owned())
}

/// Loads the modules `qkv` and `out`, and compares with the model's own splitting of `qkv`'s result.
fn check(
    names: WeightNames,
    key_heads: usize,
    is_conv1d: bool,
    view: &[usize],
    axis: usize,
    lengths: [usize; 3],
) {
    for element in [F32, F16] {
        let module = |outputs, seed| {
            let shape = if is_conv1d { [WIDTH, outputs] } else { [outputs, WIDTH] };
            let [weight, bias] = [&shape[..], &[outputs]]
                .map(|shape| noise_in(element, shape, seed).values().to_owned());
            let matrix: Array2<f32> = weight.clone().into_dimensionality().unwrap();
            let result = input().dot(&if is_conv1d { matrix.view() } else { matrix.t() }) + &bias;
            (weight, bias, result)
        };
        let (qkv, out) = (module((HEADS + 2 * key_heads) * SIZE, 1), module(WIDTH, 2));
        let tensors = [
            ("qkv.weight", &qkv.0),
            ("qkv.bias", &qkv.1),
            ("out.weight", &out.0),
            ("out.bias", &out.1),
        ];
        let (bytes, layer) =
            (file(&tensors, element), Layer::full(WIDTH, HEADS).key_heads(key_heads));
        let weights = LayerWeights::load(
            &full_engine(),
            &layer,
            &Checkpoint::new(&bytes).unwrap(),
            &names,
            Biases::All,
        )
        .unwrap();
        let [q, k, v] = split(qkv.2.view(), view, axis, lengths);
        use Projection::{Key, Output, Query, Value};
        for (projection, expected) in [(Query, q), (Key, k), (Value, v), (Output, out.2)] {
            assert_maps_to(weights.get(projection).unwrap(), &expected);
        }
    }
}

#[test]
fn modules_that_go_by_head() {
    let names = || WeightNames::packed_by_head("qkv", "out");
    // GPT-NeoX: `view(…, heads, 3 * size).chunk(3, -1)`.
    check(names(), HEADS, false, &[TOKENS, HEADS, 3 * SIZE], 2, [SIZE; 3]);
    // BLOOM and plain Falcon: `view(…, heads, 3, size)`, then each index of the axis of 3.
    check(names(), HEADS, false, &[TOKENS, HEADS, 3, SIZE], 2, [1; 3]);
    // Falcon with `multi_query`: `view(…, heads + 2, size).split([heads, 1, 1], -2)`.
    check(names(), 1, false, &[TOKENS, HEADS + 2, SIZE], 1, [HEADS, 1, 1]);
    // Falcon with `new_decoder_architecture`: `view(…, key_heads, -1, size)`, then `:-2`, `-2`, `-1`.
    check(names(), 2, false, &[TOKENS, 2, HEADS / 2 + 2, SIZE], 2, [HEADS / 2, 1, 1]);
}

#[test]
fn transposed_modules() {
    // GPT-2: `addmm(bias, x, weight).split(width, -1)`.
    let gpt2 = WeightNames::packed("qkv", "out").transposed();
    check(gpt2, HEADS, true, &[TOKENS, 3 * WIDTH], 1, [WIDTH; 3]);
    let by_head = WeightNames::packed_by_head("qkv", "out").transposed();
    check(by_head, HEADS, true, &[TOKENS, HEADS, 3, SIZE], 2, [1; 3]);
}

#[test]
fn a_bias_is_found_in_the_next_shard() {
    let (weight, bias) = (Array2::<f32>::eye(WIDTH).into_dyn(), noise(&[WIDTH], 1));
    let shards = [file(&[("q.weight", &weight)], F32), file(&[("q.bias", &bias)], F32)];
    let checkpoint = Checkpoint::from_shards(&shards).unwrap();
    let weights = LinearWeights::load(&full_engine(), &checkpoint, "q", [WIDTH; 2], true).unwrap();
    assert_maps_to(&weights, &(input() + &bias));

    let repeated = Checkpoint::from_shards([&shards[1], &shards[0], &shards[1]]);
    assert_refused(
        repeated,
        "q.bias: expected this tensor in one shard, found it in shards 0 and 2",
    );
    let cut_off = Checkpoint::from_shards([&shards[0][..], &shards[1][..20]]);
    assert!(matches!(cut_off, Err(Error::Format(message)) if message.starts_with("shard 1 ")));
    assert_refused(Checkpoint::from_shards(&shards[..0]), "shards: expected at least one");
}
