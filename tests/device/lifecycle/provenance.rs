//! A saved sequence goes on only in the kind of layer that made it.

use ndarray::Array2;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use wgpu_attention::{
    Biases, Checkpoint, Layer, LayerCall, LayerWeights, PagedCache, Paging, Result, Rotary,
    Sequence, WeightNames,
};

use super::{Model, SIZE, Way};
use crate::support::assert_refused;

/// What version 2 wrote for the test below. Every later release must load it, and go on from it.
const VERSION_2: &[u8] = include_bytes!("../../vectors/saved_cache_2.safetensors");

/// Every weight of its checkpoint is `weight`.
fn step(
    model: &Model,
    cache: &mut PagedCache,
    own: Sequence,
    (layer, weight): (&Layer, f32),
) -> Result<()> {
    let bytes = weight.to_le_bytes().repeat(SIZE * SIZE);
    let view = TensorView::new(Dtype::F32, vec![SIZE, SIZE], &bytes).unwrap();
    let file = safetensors::serialize([("all.weight", view)], None).unwrap();
    let (engine, names) = (&model.engine, WeightNames::new("all", "all", "all", "all"));
    let weights =
        LayerWeights::load(engine, layer, &Checkpoint::new(&file)?, &names, Biases::None)?;
    let x = engine.upload(Array2::<f32>::ones((1, SIZE)))?;
    cache.begin(&[(own, 1)])?;
    let call = LayerCall::new(&x, &x).paged(cache, 0);
    engine.submit_blocking(&engine.plan_layer(layer, &weights, &call)?.recording(call)?)
}

#[test]
fn another_rotation_or_checkpoint_is_refused() {
    let model = Model::new(Way::Layer, None);
    let (plain, rotary) = (Layer::full(SIZE, 1).causal(true), Rotary::split_half());
    let layer = plain.clone().rotary(rotary.clone());
    let mut cache = model.paged(Paging::new(4, 4));
    let first = cache.add().unwrap();
    step(&model, &mut cache, first, (&layer, 1.0)).unwrap();
    let bytes = cache.save_blocking(first).unwrap();
    assert_eq!(bytes, VERSION_2);

    let (loaded, recording) = cache.load(VERSION_2).unwrap();
    model.engine.submit_blocking(&recording).unwrap();
    assert_eq!(cache.save_blocking(loaded).unwrap(), bytes);
    let others = [rotary.clone().base(500.0), rotary.clone().size(2), rotary.attention_factor(2.0)];
    for other in others.map(|own| plain.clone().rotary(own)).iter().chain([&plain]) {
        assert_refused(
            step(&model, &mut cache, loaded, (other, 1.0)),
            "under the rotary setting of layer 0",
        );
    }
    assert_refused(
        step(&model, &mut cache, loaded, (&layer, 2.0)),
        "under the checkpoint of layer 0",
    );
    step(&model, &mut cache, loaded, (&layer, 1.0)).unwrap();
    assert_eq!(cache.length(loaded), Ok(2));
    cache.truncate(loaded, 0).unwrap();
    step(&model, &mut cache, loaded, (&plain, 2.0)).unwrap();
}
