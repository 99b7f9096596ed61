//! Chooses blocks of keys and attends to them in one encoder, and shows how much of the dense weight
//! the choice kept.

use std::error::Error;

use wgpu_attention::ndarray::Array3;
use wgpu_attention::{
    Arrays, Attention, Element, Engine, Input, Layout, Outputs, Pattern, Result, Scores, Tensor,
    Tensors,
};

const HEADS: usize = 4;
const TOKENS: usize = 1024;
const SIZE: usize = 16;
const BLOCK: usize = 32;

fn main() -> Result<(), Box<dyn Error>> {
    let engine = Engine::open_blocking()?;
    println!("blocks of {}  weight kept by mean keys  by key bounds", TOKENS / BLOCK);
    for blocks in [1, 2, 4, 8, 16] {
        let means = kept_weight(&engine, &Scores::MeanKeys, blocks)?;
        let bounds = kept_weight(&engine, &Scores::KeyBounds, blocks)?;
        println!("{blocks:>12}  {:>23.1}%  {:>12.1}%", 100.0 * means, 100.0 * bounds);
    }
    Ok(())
}

/// The mean share of a row's dense weight that lies on the blocks that were chosen for it.
fn kept_weight(engine: &Engine, scores: &Scores<Tensor>, blocks: usize) -> Result<f32> {
    let inputs = text_with_topics(engine)?;
    let dense = Attention::new().causal(true);
    let sparse = dense.clone().pattern(Pattern::selected(1, BLOCK));
    let lists = engine.allocate(Layout::new(Element::I32, [HEADS, TOKENS, blocks]))?;
    let outputs = || {
        let output = engine.allocate(Layout::new(Element::F32, [HEADS, TOKENS, SIZE]))?;
        Ok([output, engine.allocate(Layout::new(Element::F32, [HEADS, TOKENS]))?])
    };
    let ([dense_output, dense_lse], [output, lse]) = (outputs()?, outputs()?);

    // The lists never leave the device.
    let mut encoder = engine.device().create_command_encoder(&Default::default());
    engine.select(&sparse, &inputs, scores, &lists)?.encode(&mut encoder)?;
    let with_lists = inputs.clone().with(Input::Selected, &lists);
    engine
        .record(&sparse, &with_lists, &Outputs::new(output).with_lse(lse.clone()))?
        .encode(&mut encoder)?;
    engine
        .record(&dense, &inputs, &Outputs::new(dense_output).with_lse(dense_lse.clone()))?
        .encode(&mut encoder)?;
    engine.queue().submit([encoder.finish()]);

    // `lse` is the log of a softmax's denominator, so no weights need be stored.
    let shares = (engine.download_blocking(&lse)? - engine.download_blocking(&dense_lse)?).exp();
    Ok(shares.mean().unwrap_or(0.0))
}

/// Each 48 tokens have a topic, which their keys lean towards. Each query asks for an earlier token's.
fn text_with_topics(engine: &Engine) -> Result<Tensors> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise =
        |rows| Array3::from_shape_simple_fn((HEADS, rows, SIZE), || 2.0 * random.f32() - 1.0);
    let (topics, mut q, mut k, v) =
        (2.5 * noise(TOKENS), noise(TOKENS), noise(TOKENS), noise(TOKENS));
    for token in 0..TOKENS {
        let asked = random.usize(..=token);
        for (head, column) in wgpu_attention::ndarray::indices((HEADS, SIZE)) {
            q[[head, token, column]] += topics[[head, asked / 48, column]];
            k[[head, token, column]] += topics[[head, token / 48, column]];
        }
    }
    engine.upload_all(&Arrays::new(q, k, v))
}

#[test]
fn an_eighth_of_the_blocks_keeps_most_of_the_weight() {
    let engine = Engine::open_blocking().unwrap();
    let kept = |blocks| kept_weight(&engine, &Scores::MeanKeys, blocks).unwrap();
    assert!(kept(1) < 0.5 && kept(4) > 0.8 && (kept(32) - 1.0).abs() < 1e-4);
}
