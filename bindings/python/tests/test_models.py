"""Accelerated models with random weights, against transformers' eager attention."""

import copy

import numpy as np
import pytest
import torch
import transformers as hf
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import models
from support import assert_near, run_python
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
        weights *= batch["attention_mask"][..., None]
    (output * weights).sum().backward()
    return output, {name: own.grad for name, own in model.named_parameters()}


def assert_same_step(eager, batch):
    output, gradients = step(accelerate(copy.deepcopy(eager)), batch)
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
def test_a_callers_own_mask_of_pairs():
    is_seen = (torch.rand(3, 1, 45, 45) < 0.6) | torch.eye(45).bool()
    additive = ~is_seen * torch.finfo(torch.float32).min
    x = torch.randn(3, 45, 16)
    for make, call in (
        (models.t5, lambda model: model.encoder(inputs_embeds=x, attention_mask=additive)),
        (models.modernbert, lambda model: model(inputs_embeds=x, attention_mask=additive)),
        (models.deberta, lambda model: model.encoder(x, is_seen[:, 0].long())),
    ):
        model, _ = make()
        expected = call(model)[0]
        assert_near(call(accelerate(model))[0], expected, TOLERANCE)


@each_family
@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable`")
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_gradient_checkpointing(make, use_reentrant):
    # The reentrant form fails on a norm of DeBERTa's position embeddings, with any attention.
    model, batch = make(norm_rel_ebd="none") if make is models.deberta else make()
    model.gradient_checkpointing_enable({"use_reentrant": use_reentrant})
    assert_same_step(model, batch)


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
    def has_pairs(model):
        with Shapes() as shapes:
            step(model, batch)
        # The models are narrower than 25. T5 has 26 targets for 45 tokens.
        is_square = [any(n > 25 and own.count(n) > 1 for n in own) for own in shapes.seen]
        return any(is_square) or any({26, 45} <= set(own) for own in shapes.seen)

    model, batch = make()
    assert has_pairs(model)
    assert not has_pairs(accelerate(model))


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
    model, _ = make()
    parameters = dict(model.named_parameters())
    model.save_pretrained(tmp_path / "before")
    assert accelerate(accelerate(model)) is model
    assert list(parameters) == [name for name, _ in model.named_parameters()]
    assert all(parameters[name] is own for name, own in model.named_parameters())

    model.save_pretrained(tmp_path / "after")
    for file in (tmp_path / "before").iterdir():
        assert file.read_bytes() == (tmp_path / "after" / file.name).read_bytes(), file.name


@pytest.mark.slow
def test_a_pickled_model_runs_in_a_new_process(tmp_path, tiling):
    model, batch = models.modernbert()
    torch.save((accelerate(model), batch, model(**batch)[0]), tmp_path / "model")
    program = f"""
import torch, wgpu_attention
wgpu_attention.use_device(tiling={tiling!r})
model, batch, expected = torch.load("model", weights_only=False)
assert torch.equal(model(**batch)[0], expected)
"""
    run_python(program, cwd=tmp_path)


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


@pytest.mark.slow
@pytest.mark.parametrize("make", [models.t5, models.deberta, models.wav2vec2_bert])
def test_autocast(make):
    model, batch = make()
    expected = model(**batch)[0]
    with torch.autocast("cpu", torch.bfloat16):
        eager, found = model(**batch)[0], accelerate(model)(**batch)[0]
    found.square().sum().backward()
    # The rest of the model rounds too, so eager attention is the measure.
    assert (found - expected).norm() < 1.5 * (eager - expected).norm()


@pytest.mark.slow
@each_family
def test_a_compiled_model(make):
    torch.compiler.reset()
    model, batch = make()
    expected = model.eval()(**batch)[0]
    compiled = torch.compile(accelerate(model), backend="aot_eager")
    assert_near(compiled(**batch)[0], expected, TOLERANCE)
