//! Dropout follows `Device::seed`. burn has one generator for a process, so this test has its own.

use burn::nn::attention::MultiHeadAttentionConfig;
use burn::tensor::{Device, Distribution, Tensor};
use wgpu_attention_burn::{MhaInput, MultiHeadAttention, open};

#[test]
fn the_devices_seed_repeats_a_run_of_calls() {
    let device = open(Device::wgpu_options()).unwrap().autodiff();
    let config = MultiHeadAttentionConfig::new(16, 2).with_dropout(0.5);
    let module = MultiHeadAttention::from(config.init(&device));
    let input = MhaInput::self_attn(Tensor::random([2, 30, 16], Distribution::Default, &device));
    let call = || -> Vec<f32> {
        module.forward(input.clone()).unwrap().context.to_data().try_to_vec().unwrap()
    };
    // burn draws the weights when they are first used.
    call();
    let [first, again, other] = [1, 1, 2].map(|seed| {
        device.seed(seed);
        [call(), call()]
    });
    assert!(first == again, "one seed dropped different weights");
    assert!(first[0] != first[1], "two calls dropped the same weights");
    assert!(first[0] != other[0], "two seeds dropped the same weights");
}
