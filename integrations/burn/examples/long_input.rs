//! Trains a small model on 4,096 random letters, to name at each place the letter 7 places back.
//!
//! Nothing but attention's T5 table tells the model where a letter stands, so the table has to learn.

use std::error::Error;

use burn::module::Module;
use burn::nn::attention::MultiHeadAttentionConfig;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Int, Tensor, TensorData};
use wgpu_attention::{Input, Pattern, Position};
use wgpu_attention_burn::{MhaInput, MultiHeadAttention};

const TOKENS: usize = 4096;
const LETTERS: usize = 16;
const WIDTH: usize = 32;
const HEADS: usize = 2;
const LAG: usize = 7;
const STEPS: usize = 60;

#[derive(Module, Debug)]
struct Model {
    embedding: Embedding,
    attention: MultiHeadAttention,
    readout: Linear,
}

impl Model {
    fn new(device: &Device) -> Self {
        let burns = MultiHeadAttentionConfig::new(WIDTH, HEADS).with_dropout(0.0).init(device);
        let attention = MultiHeadAttention::from(burns)
            .pattern(Pattern::window(32, 0))
            .position(Position::t5_one_way(32))
            .learning(Input::T5Table, Tensor::<2>::zeros([32, HEADS], device));
        Self {
            embedding: EmbeddingConfig::new(LETTERS, WIDTH).init(device),
            attention,
            readout: LinearConfig::new(WIDTH, LETTERS).init(device),
        }
    }

    /// A score for each place and letter.
    fn forward(&self, text: Tensor<1, Int>) -> wgpu_attention::Result<Tensor<2>> {
        let embedded = self.embedding.forward(text.unsqueeze());
        let attended = self.attention.forward(MhaInput::self_attn(embedded))?;
        Ok(self.readout.forward(attended.context.squeeze_dim(0)))
    }
}

/// A text, and the letter that each of its places should name.
fn draw(random: &mut fastrand::Rng, device: &Device) -> [Tensor<1, Int>; 2] {
    let letters: Vec<_> = (0..TOKENS + LAG).map(|_| random.i32(0..LETTERS as i32)).collect();
    [&letters[LAG..], &letters[..TOKENS]]
        .map(|letters| Tensor::from_data(TensorData::new(letters.to_vec(), [TOKENS]), device))
}

/// Returns the share of a new text's places that the trained model gets right.
fn train() -> Result<f32, Box<dyn Error>> {
    let device = wgpu_attention_burn::open(Device::wgpu_options())?.autodiff();
    device.seed(1);
    let (mut model, mut random) = (Model::new(&device), fastrand::Rng::with_seed(1));
    let mut optimiser = AdamConfig::new().init();
    let cross_entropy = CrossEntropyLossConfig::new().init(&device);

    for step in 0..STEPS {
        let [text, answers] = draw(&mut random, &device);
        let loss = cross_entropy.forward(model.forward(text)?, answers);
        if step % 10 == 0 {
            println!("step {step:2}: loss {:.3}", loss.clone().into_scalar::<f32>());
        }
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        model = optimiser.step(0.05, model, gradients);
    }

    let [text, answers] = draw(&mut random, &device.inner());
    let guesses = model.valid().forward(text)?.argmax(1).squeeze_dim(1);
    Ok(guesses.equal(answers).float().mean().into_scalar())
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{:.1}% right on a new text", 100.0 * train()?);
    Ok(())
}

#[test]
fn it_learns() {
    let share = train().unwrap();
    assert!(share > 0.99, "only {share} of the places are right");
}
