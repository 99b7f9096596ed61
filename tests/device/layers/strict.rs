//! Loading leaves no weight behind in silence.

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use wgpu_attention::Projection::{Key, Query, Value};
use wgpu_attention::{Biases, Checkpoint, Layer, LayerWeights, LinearWeights, Result, WeightNames};

use crate::support::{assert_refused, full_engine};

const WEIGHTS: [&str; 4] = ["q.weight", "k.weight", "v.weight", "o.weight"];

/// The four weights and some other tensors, all of them in the module `attn`, and a neighbour's weight.
fn file(others: &[&str]) -> Vec<u8> {
    let names = WEIGHTS.iter().chain(others).map(|name| format!("attn.{name}"));
    let tensors = names.chain(["attn_norm.weight".into()]).map(|name| {
        let shape = if WEIGHTS.contains(&&name["attn.".len()..]) { vec![4, 4] } else { vec![4] };
        let bytes = &[0; 64][..4 * shape.iter().product::<usize>()];
        (name, TensorView::new(Dtype::F32, shape, bytes).unwrap())
    });
    safetensors::serialize(tensors, None).unwrap()
}

fn names() -> WeightNames {
    WeightNames::new("q", "k", "v", "o").within("attn")
}

fn load(
    layer: &Layer,
    others: &[&str],
    names: &WeightNames,
    biases: Biases<'_>,
) -> Result<LayerWeights> {
    LayerWeights::load(&full_engine(), layer, &Checkpoint::new(&file(others))?, names, biases)
}

#[test]
fn a_tensor_that_the_layer_would_not_use_is_refused_unless_it_is_left_out() {
    let layer = Layer::full(4, 1);
    for (stray, module) in
        [("q_norm.weight", "q_norm"), ("sinks", "sinks"), ("o.lora_A.weight", "o.lora_A")]
    {
        assert_refused(
            load(&layer, &[stray], &names(), Biases::None),
            &format!("attn.{stray}: expected a setting"),
        );
        assert!(
            load(&layer, &[stray], &names().leaving_out(&module[..module.len() - 1]), Biases::None)
                .is_err()
        );
        load(&layer, &[stray], &names().leaving_out(module), Biases::None).unwrap();
    }
    load(&layer, &["rotary_emb.inv_freq"], &names(), Biases::None).unwrap();
    let (normed, norms) = (layer.query_key_norm(1e-6), ["q_norm.weight", "k_norm.weight"]);
    load(&normed, &norms, &names().norms("q_norm", "k_norm"), Biases::None).unwrap();
}

#[test]
fn biases_are_exactly_those_that_the_caller_names() {
    let (layer, three) = (Layer::full(4, 1), ["q.bias", "k.bias", "v.bias"]);
    let weights = load(&layer, &three, &names(), Biases::Of(&[Query, Key, Value])).unwrap();
    assert!(weights.get(Value).unwrap().bias().is_some());
    assert_refused(
        load(&layer, &three, &names(), Biases::All),
        "attn.o.bias: expected this tensor",
    );
    assert_refused(load(&layer, &three, &names(), Biases::None), "attn.q.bias: expected none");

    let file = file(&three);
    let linear = |module, has_bias| {
        LinearWeights::load(&full_engine(), &Checkpoint::new(&file)?, module, [4, 4], has_bias)
    };
    assert_refused(linear("attn.o", true), "is a shard missing?");
    assert_refused(linear("attn.q", false), "said to have no bias");
}
