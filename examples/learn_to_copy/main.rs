//! Trains one layer, on the device, to copy the letter that came a fixed distance earlier.
//!
//! The letters are random, so only their positions tell which one to copy. All that the layer knows
//! of positions is its T5 table, which must therefore come to peak at that distance.

mod shader;

use shader::Shader;
use wgpu_attention::Element::F32;
use wgpu_attention::Projection::{Key, Output, Query, Value};
use wgpu_attention::ndarray::{Array1, Array3, ArrayD, Axis};
use wgpu_attention::position::T5Buckets;
use wgpu_attention::{
    Engine, GradientOf, Input, Layer, LayerCall, LayerGradients, LayerWeights, Layout,
    LinearWeights, Position, Result, Tensor, wgpu,
};

const DISTANCE: usize = 5;
/// A token is one of these letters, as a vector with a single 1.
const LETTERS: usize = 16;
const TOKENS: usize = 32;
const BATCH: usize = 8;
const BUCKETS: usize = 16;
const STEPS: usize = 60;
const RATE: f64 = 0.1;

/// One buffer holds the four weights and then the table, so one dispatch updates them all.
const PARAMETERS: usize = 4 * LETTERS * LETTERS + BUCKETS;

/// The weights and the table within that buffer, or their gradients within another.
fn parts(all: &Tensor) -> ([Tensor; 4], Tensor) {
    let part =
        |index, layout: Layout| all.with_layout(layout.with_offset(index * LETTERS * LETTERS));
    let weights = [0, 1, 2, 3].map(|index| part(index, Layout::new(F32, [LETTERS, LETTERS])));
    (weights, part(4, Layout::new(F32, [BUCKETS])))
}

struct Outcome {
    /// For each token, at the steps that were shown.
    losses: Vec<f32>,
    /// The table's number for each distance back.
    biases: Vec<f32>,
}

async fn train() -> Result<Outcome> {
    let engine = Engine::open().await?;
    let mut random = fastrand::Rng::with_seed(1);
    let zeros = |layout| engine.allocate(layout);

    // The model.
    let layer = Layer::full(LETTERS, 2).causal(true).position(Position::t5_one_way(TOKENS));
    let small_numbers = Array1::from_shape_simple_fn(PARAMETERS, || 0.2 * (random.f32() - 0.5));
    let parameters = engine.upload(small_numbers)?;
    let (weights, table) = parts(&parameters);
    let [query, key, value, output] = weights.map(LinearWeights::new);
    let weights = LayerWeights::new(query, key, value, output);
    let tokens = Layout::new(F32, [BATCH, TOKENS, LETTERS]);
    let (input, output, errors) = (zeros(tokens)?, zeros(tokens)?, zeros(tokens)?);
    let call = || LayerCall::new(&input, &output).with(Input::T5Table, &table);

    // Where the gradients go. That of the input is not asked for, and so costs nothing.
    let all_gradients = zeros(*parameters.layout())?;
    let (of_weights, of_table) = parts(&all_gradients);
    let mut gradients =
        LayerGradients::new(&errors).with(GradientOf::Extra(Input::T5Table), &of_table);
    for (projection, gradient) in [Query, Key, Value, Output].into_iter().zip(&of_weights) {
        gradients = gradients.with(GradientOf::Weight(projection), gradient);
    }

    // The four stages of a step, each compiled once.
    let forward = engine.plan_layer(&layer, &weights, &call())?;
    let sizes = [("LETTERS", LETTERS), ("TOKENS", TOKENS), ("DISTANCE", DISTANCE)];
    let sizes = sizes.map(|(name, size)| (name, size as f64));
    let loss = wgpu::include_wgsl!("loss.wgsl");
    let loss = Shader::new(&engine, loss, &sizes, [&input, &output, &errors]);
    let backward = engine.plan_layer_backward(&layer, &weights, &call(), &gradients)?;
    let (adam, histories) = (wgpu::include_wgsl!("adam.wgsl"), Layout::new(F32, [PARAMETERS, 4]));
    let tensors = [&all_gradients, &zeros(histories)?, &parameters];
    let adam = Shader::new(&engine, adam, &[("RATE", RATE)], tensors);

    let mut losses = Vec::new();
    for step in 0..=STEPS {
        let batch = random_letters(&mut random);
        let numbers = batch.as_slice().expect("a new array is contiguous");
        engine.queue().write_buffer(input.buffer(), 0, bytemuck::cast_slice(numbers));

        let mut encoder = engine.device().create_command_encoder(&Default::default());
        let (recording, saved) = forward.saving(call())?;
        recording.encode(&mut encoder)?;
        loss.encode(&mut encoder);
        backward.encode(&mut encoder, &saved, &gradients)?;
        adam.encode(&mut encoder);
        engine.queue().submit([encoder.finish()]);

        // Only showing the progress reads anything back.
        if step % 5 == 0 {
            let loss = engine.download(&errors).await?.pow2().sum() / (2 * BATCH * TOKENS) as f32;
            let (read, written) = (text(&batch.into_dyn()), text(&engine.download(&output).await?));
            println!("step {step:2}  loss {loss:.4}  {read} -> {}", &written[DISTANCE..]);
            losses.push(loss);
        }
    }

    let (table, buckets) = (engine.download(&table).await?, T5Buckets::one_way(BUCKETS, TOKENS)?);
    let biases = (0..TOKENS as i64).map(|back| table[buckets.bucket(-back)]).collect();
    Ok(Outcome { losses, biases })
}

fn random_letters(random: &mut fastrand::Rng) -> Array3<f32> {
    let mut batch = Array3::zeros((BATCH, TOKENS, LETTERS));
    for mut token in batch.rows_mut() {
        token[random.usize(..LETTERS)] = 1.0;
    }
    batch
}

/// The likeliest letter of each token of a batch's first item.
fn text(batch: &ArrayD<f32>) -> String {
    let first = batch.index_axis(Axis(0), 0);
    first.rows().into_iter().map(|token| char::from(b'a' + peak(token) as u8)).collect()
}

fn peak<'a>(numbers: impl IntoIterator<Item = &'a f32>) -> usize {
    let highest = numbers.into_iter().enumerate().max_by(|(_, a), (_, b)| a.total_cmp(b));
    highest.map_or(0, |(index, _)| index)
}

fn main() -> Result<()> {
    let Outcome { losses, biases } = pollster::block_on(train())?;
    println!("\nThe loss fell from {:.4} to {:.4}.", losses[0], losses[losses.len() - 1]);
    println!("The table peaks {} tokens back:\n", peak(&biases));
    let lowest = biases.iter().copied().fold(f32::MAX, f32::min);
    for (back, bias) in biases.iter().enumerate().take(2 * DISTANCE + 1) {
        println!("{back:2} back {bias:6.2} {}", "#".repeat((4.0 * (bias - lowest)) as usize));
    }
    Ok(())
}

#[test]
fn the_loss_falls_and_the_table_peaks_at_the_distance() {
    let Outcome { losses, biases } = pollster::block_on(train()).unwrap();
    assert!(losses[losses.len() - 1] < losses[0] / 20.0, "{losses:?}");
    assert_eq!(peak(&biases), DISTANCE, "{biases:?}");
}
