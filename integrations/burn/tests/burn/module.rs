//! The module, beside burn's own on the same weights.

use burn::module::Module;
use burn::nn::attention as burns;
use burn::tensor::{Bool, FloatDType, Tensor, TensorData};
use wgpu_attention::ndarray::Array2;
use wgpu_attention::{Input, Pattern, Position};
use wgpu_attention_burn::{MhaInput, MultiHeadAttention};

use crate::formula::{only, pairs, scores, t5_bias, weigh};
use crate::refusals::assert_refused;
use crate::support::{TOLERANCE, assert_close, assert_same, device, drawn, leaf, values};

const TOKENS: usize = 30;
const SHAPE: [usize; 3] = [2, TOKENS, 16];

fn config() -> burns::MultiHeadAttentionConfig {
    burns::MultiHeadAttentionConfig::new(16, 2).with_dropout(0.0)
}

/// burn's module and ours, with the same parameters.
fn twins(
    config: burns::MultiHeadAttentionConfig,
) -> (burns::MultiHeadAttention, MultiHeadAttention) {
    let original = config.init(&device());
    (original.clone(), original.into())
}

#[test]
fn cross_attention_matches_burns() {
    for is_quiet in [false, true] {
        let (original, ours) = twins(config().with_quiet_softmax(is_quiet));
        let (q, k, v) = (leaf([2, 7, 16], 1), leaf(SHAPE, 2), leaf(SHAPE, 3));
        let weights = [&ours.query, &ours.key, &ours.value, &ours.output].map(|l| l.weight.val());
        assert_same(
            &[&q, &k, &v, &weights[0], &weights[1], &weights[2], &weights[3]],
            || ours.forward(MhaInput::new(q.clone(), k.clone(), v.clone())).unwrap().context,
            || original.forward(burns::MhaInput::new(q.clone(), k.clone(), v.clone())).context,
        );
    }
}

#[test]
fn masks_mean_what_they_do_in_burn() {
    let ((original, ours), x) = (twins(config()), leaf(SHAPE, 1));
    let padding = (0..2 * TOKENS).map(|token| token >= TOKENS + 19).collect();
    let padding = Tensor::<2, Bool>::from_data(TensorData::new(padding, [2, TOKENS]), &device());
    let later = TensorData::new(pairs(TOKENS, |i, j| j > i).repeat(2), [2, TOKENS, TOKENS]);
    let later = Tensor::<3, Bool>::from_data(later, &device());

    let input = MhaInput::self_attn(x.clone()).mask_pad(padding.clone());
    let expected = burns::MhaInput::self_attn(x.clone()).mask_pad(padding).mask_attn(later.clone());
    let expected = || original.forward(expected.clone()).context;
    assert_same(&[&x], || ours.forward(input.clone().mask_attn(later)).unwrap().context, expected);
    assert_same(&[&x], || ours.causal(true).forward(input).unwrap().context, expected);
}

#[test]
fn each_call_chooses_its_global_tokens() {
    let ((original, ours), x) = (twins(config()), leaf(SHAPE, 1));
    let ours = ours.pattern(Pattern::window(2, 2) | Pattern::global_mask());
    for token in [0, 11] {
        let mask = Array2::from_shape_fn((1, TOKENS), |(_, key)| key as i32 == token);
        let hidden = pairs(TOKENS, |i, j| (i - j).abs() > 2 && i != token && j != token).repeat(2);
        let hidden =
            Tensor::<3, Bool>::from_data(TensorData::new(hidden, [2, TOKENS, TOKENS]), &device());
        assert_same(
            &[&x],
            || ours.forward(MhaInput::self_attn(x.clone()).global_mask(mask)).unwrap().context,
            || original.forward(burns::MhaInput::self_attn(x.clone()).mask_attn(hidden)).context,
        );
    }
}

#[test]
fn a_learned_t5_table_in_a_window() {
    let module =
        twins(config()).1.position(Position::t5_two_way(20)).pattern(Pattern::window(7, 7));
    let module = module.learning(Input::T5Table, drawn([8, 2], 2));
    let (x, table) = (leaf(SHAPE, 1), module.table(Input::T5Table).unwrap().val());
    assert_same(
        &[&x, &table],
        || module.forward(MhaInput::self_attn(x.clone())).unwrap().context,
        || {
            let [q, k, v] = [&module.query, &module.key, &module.value]
                .map(|linear| linear.forward(x.clone()).reshape([2, TOKENS, 2, 8]).swap_dims(1, 2));
            let scores = scores(&q, &k) + t5_bias(&table.clone().reshape([8, 2]), TOKENS);
            let heads = weigh(only(scores, |i, j| (i - j).abs() <= 7), &v);
            module.output.forward(heads.swap_dims(1, 2).reshape(SHAPE))
        },
    );
}

fn context(module: &MultiHeadAttention, input: MhaInput) -> Vec<f32> {
    values(&module.forward(input).unwrap().context)
}

#[test]
fn a_query_with_every_key_masked_gives_the_output_bias() {
    let (_, module) = twins(config());
    let padding = Tensor::<2, Bool>::full([2, TOKENS], true, &device());
    let found = context(&module, MhaInput::self_attn(drawn(SHAPE, 1)).mask_pad(padding));
    let bias = values(&module.output.bias.as_ref().unwrap().val());
    assert_close("the context", &found, &bias.repeat(2 * TOKENS), TOLERANCE);
}

#[test]
fn records_load_from_burns_module_and_keep_the_tables() {
    let (input, (original, ours)) = (MhaInput::self_attn(drawn(SHAPE, 1)), twins(config()));
    let expected = context(&ours, input.clone());
    let loaded = twins(config()).1.load_record(original.into_record());
    assert_close("the context", &context(&loaded, input.clone()), &expected, TOLERANCE);

    let shaw = |seed| {
        let module = twins(config()).1.position(Position::shaw(2, 2));
        module.learning(Input::ShawKeys, drawn([2, 5, 8], seed))
    };
    let saved = shaw(2);
    let expected = context(&saved, input.clone());
    let loaded = shaw(3).load_record(saved.into_record());
    assert_close("the context", &context(&loaded, input), &expected, TOLERANCE);
}

#[test]
fn dropout_acts_only_in_training() {
    let (_, module) = twins(config().with_dropout(0.5));
    let input = MhaInput::self_attn(drawn(SHAPE, 1));
    let seeded = |seed| context(&module, input.clone().dropout_seed(seed));
    assert_eq!(seeded(1), seeded(1));
    assert_ne!(seeded(1), seeded(2));
    assert_ne!(context(&module, input.clone()), context(&module, input.clone()));

    let mut undropped = module.clone();
    undropped.dropout.prob = 0.0;
    let expected = context(&undropped, input.clone());
    let evaluated = context(&module.valid(), MhaInput::self_attn(drawn(SHAPE, 1).inner()));
    assert_close("evaluated", &evaluated, &expected, TOLERANCE);
    assert_close("frozen", &context(&module.freeze(), input), &expected, TOLERANCE);
}

#[test]
fn wrong_inputs() {
    let ((_, module), x) = (twins(config()), drawn(SHAPE, 1));
    let with_key = |key| module.forward(MhaInput::new(x.clone(), key, x.clone()));
    assert_refused!(with_key(drawn([2, TOKENS, 15], 1)), Shape, "key");
    assert_refused!(with_key(drawn([2, 9, 16], 1)), Shape, "v");
    assert_refused!(with_key(x.clone().cast(FloatDType::F16)), Element, "key");

    let (input, table) = (MhaInput::self_attn(x), drawn([8, 2], 2));
    let t5 = module.position(Position::t5_two_way(20)).learning(Input::T5Table, table.clone());
    assert_refused!(t5.forward(input.clone().with(Input::T5Table, table)), Presence, "t5_table");

    let uneven =
        MultiHeadAttention::from(burns::MultiHeadAttentionConfig::new(16, 3).init(&device()));
    assert_refused!(uneven.forward(input), Value, "n_heads");
}
