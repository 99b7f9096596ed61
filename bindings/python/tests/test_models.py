"""Accelerated models with random weights, against transformers' eager attention."""

import copy
import pickle

import numpy as np
import pytest
import torch
import transformers as hf
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import models
from support import assert_near
from wgpu_attention.transformers import accelerate

TOLERANCE = 2e-4
each_family = pytest.mark.parametrize("make", models.FAMILIES)


def step(model, batch):
    """The output and the parameters' gradients, for a loss that weighs each number at random."""
    model.zero_grad()
    output = model(**batch)[0]
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    # A padded row may see no key there. Eager attention then passes a gradient through the mask.
    if model.config.model_type == "modernbert" and "attention_mask" in batch:
        weights *= batch["attention_mask"].view(len(weights), -1)[:, -weights.shape[1] :, None]
    (output * weights).sum().backward()
    return output, {name: own.grad for name, own in model.named_parameters()}


def assert_same_step(eager, batch, prepare=lambda model: model):
    output, gradients = step(prepare(accelerate(copy.deepcopy(eager))), batch)
    expected, expected_gradients = step(eager, batch)
    assert_near(output, expected, TOLERANCE, least=0)
    assert gradients.keys() == expected_gradients.keys()
    largest = max(own.abs().max() for own in expected_gradients.values() if own is not None)
    for name, expected in expected_gradients.items():
        if expected is None:
            assert gradients[name] is None, name
        else:
            # Softmax ignores the bias of the keys, so such a gradient is only rounding.
            is_zero = expected.abs().max() < 1e-5 * largest
            assert_near(gradients[name], expected, TOLERANCE, name, 1e-2 * largest * is_zero)


@each_family
def test_a_training_step(make, tiling):
    assert_same_step(*make())


@pytest.mark.parametrize(
    ("make", "fields"),
    [
        (models.longformer, {"has_globals": False}),
        (models.big_bird, {"tokens": 30}),
        (models.big_bird, {"attention_type": "original_full"}),
        (models.big_bird, {"tokens": 1024, "block_size": 64}),
        (models.deberta, {"share_att_key": False, "conv_kernel_size": 3}),
        (models.deberta, {"share_att_key": False, "pos_att_type": ["c2p"]}),
        (models.deberta, {"pos_att_type": ["p2c"], "position_buckets": -1}),
        (models.deberta, {"relative_attention": False}),
        (models.wav2vec2_bert, {"position_embeddings_type": "relative"}),
        (models.wav2vec2_bert, {"position_embeddings_type": "rotary", "add_adapter": True}),
        (models.wav2vec2_conformer, {"position_embeddings_type": "rotary"}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_other_settings(make, fields):
    assert_same_step(*make(**fields))


@pytest.mark.slow
@each_family
def test_evaluation_with_no_mask(make):
    model, batch = make()
    assert_same_step(model.eval(), {n: t for n, t in batch.items() if "attention_mask" not in n})


def test_big_bird_in_evaluation_and_numpys_generator():
    model, batch = models.big_bird()
    assert_same_step(model.eval(), batch)
    np.random.seed(7)
    accelerate(model).train()(**batch)
    assert np.random.random() == np.random.RandomState(7).random()


@pytest.mark.slow
@pytest.mark.parametrize("make", [models.t5, models.modernbert, models.deberta])
def test_a_callers_own_mask_of_pairs(make):
    model, batch = make()
    is_seen = (torch.rand(3, 1, 45, 45) < 0.6) | torch.eye(45).bool()
    model = model.encoder if make is not models.modernbert else model
    if make is models.deberta:
        batch = {"hidden_states": torch.randn(3, 45, 16), "attention_mask": is_seen[:, 0]}
    else:
        batch = {"input_ids": batch["input_ids"], "attention_mask": (~is_seen) * -1e38}
    whole = hf.DebertaV2Model(model.layer[0].attention.config) if make is models.deberta else model
    expected = model(**batch)[0]
    whole.encoder = model if make is models.deberta else None
    accelerate(whole)
    assert_near(model(**batch)[0], expected, TOLERANCE)


@each_family
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_gradient_checkpointing(make, use_reentrant):
    def prepare(model):
        model.gradient_checkpointing_enable({"use_reentrant": use_reentrant})
        return model

    model, batch = make()
    assert_same_step(prepare(model), batch, prepare)


@pytest.mark.parametrize(
    "settings", [{}, {"num_beams": 2}, {"use_cache": False}, {"cache_implementation": "static"}]
)
def test_t5_generates_the_same_tokens(settings):
    model, batch = models.t5()
    prompts = {name: batch[name] for name in ("input_ids", "attention_mask")}
    lengths = {"min_new_tokens": 5, "max_new_tokens": 5}
    results = {"return_dict_in_generate": True, "output_logits": True}
    expected = model.eval().generate(**prompts, **lengths, **results, **settings)
    found = accelerate(model).generate(**prompts, **lengths, **results, **settings)
    assert torch.equal(found.sequences, expected.sequences)
    assert_near(torch.stack(found.logits), torch.stack(expected.logits), TOLERANCE)


class Shapes(TorchDispatchMode):
    """Notes the shape of every result of an operator."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, arguments=(), settings=None):
        results = operator(*arguments, **(settings or {}))
        self.seen |= {own.shape for own in tree_leaves(results) if isinstance(own, torch.Tensor)}
        return results


@each_family
def test_no_tensor_has_two_axes_of_tokens(make):
    def square_shapes(model):
        with Shapes() as shapes:
            step(model, batch)
        # Only tokens make an axis this long, apart from the vocabulary's 50.
        return [own for own in shapes.seen if sum(n > 25 and n != 50 for n in own) > 1]

    model, batch = make()
    assert square_shapes(model)
    assert not square_shapes(accelerate(model))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "fields"),
    [
        (models.t5, {"dropout_rate": 0.3}),
        (models.longformer, {"attention_probs_dropout_prob": 0.3}),
        (models.big_bird, {"attention_probs_dropout_prob": 0.3, "tokens": 30}),
        (models.deberta, {"attention_probs_dropout_prob": 0.3}),
        (models.modernbert, {"attention_dropout": 0.3}),
        (models.wav2vec2_bert, {"attention_dropout": 0.3}),
    ],
)
def test_attention_drops_weights_only_in_training(make, fields):
    def output(seed):
        torch.manual_seed(seed)
        return model(**batch)[0]

    model, batch = make(**fields)
    expected = model.eval()(**batch)[0]
    accelerate(model)
    assert_near(output(1), expected, TOLERANCE)
    model.train()
    # Only the dropout of attention is to stay.
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Dropout) and not name.endswith("self.dropout"):
            module.eval()
    assert torch.equal(output(1), output(1)) and not torch.equal(output(1), output(2))


@each_family
def test_it_keeps_its_parameters_and_saves_as_before(make, tmp_path):
    model, batch = make()
    parameters = dict(model.named_parameters())
    model.save_pretrained(tmp_path / "before")
    assert accelerate(accelerate(model)) is model
    assert list(parameters) == [name for name, _ in model.named_parameters()]
    assert all(parameters[name] is own for name, own in model.named_parameters())

    model.save_pretrained(tmp_path / "after")
    for file in (tmp_path / "before").iterdir():
        assert file.read_bytes() == (tmp_path / "after" / file.name).read_bytes(), file.name
    assert torch.equal(pickle.loads(pickle.dumps(model))(**batch)[0], model(**batch)[0])


@each_family
def test_other_models_of_the_same_configuration_stay_right(make):
    model, batch = make()
    expected = model(**batch)[0]
    earlier = type(model)(model.config)
    later = type(model)(accelerate(model).config)
    assert earlier.config._attn_implementation == "eager"
    for other in earlier, later:
        other.load_state_dict(model.state_dict())
        assert_near(other(**batch)[0], expected, TOLERANCE)


@each_family
def test_attention_weights_are_refused(make):
    model, batch = make()
    with pytest.raises(ValueError, match="^output_attentions: "):
        accelerate(model)(**batch, output_attentions=True)
    with pytest.raises(ValueError, match="config.output_attentions"):
        accelerate(make(output_attentions=True)[0])


def test_what_cannot_be_served_is_refused_by_name_and_left_alone():
    with pytest.raises(ValueError, match="BertModel: .* found bert"):
        accelerate(models.build(hf.BertModel, **models.BERT))
    with pytest.raises(TypeError, match="^model: .* Linear"):
        accelerate(torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="config.is_decoder"):
        accelerate(models.big_bird(is_decoder=True)[0])

    model, _ = models.t5()
    patched = model.decoder.block[1].layer[0].SelfAttention
    patched.forward = patched.forward
    with pytest.raises(ValueError, match="decoder.block.1.layer.0.SelfAttention has a forward"):
        accelerate(model)
    assert "Wgpu" not in str(model) and model.encoder.config._attn_implementation == "eager"
