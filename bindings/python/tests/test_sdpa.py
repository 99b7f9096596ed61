"""`scaled_dot_product_attention`, against PyTorch's."""

import math
import os
import random

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

from support import TOLERANCES, assert_near
from wgpu_attention.torch import scaled_dot_product_attention as ours

theirs = torch.nn.functional.scaled_dot_product_attention
DRAWS = int(os.environ.get("WGPU_ATTENTION_DRAWS", "40"))


def assert_same(tensors, **settings):
    """Outputs and gradients, against PyTorch's formula in float64 on the same numbers."""

    def run(function, convert):
        inputs = [t if t.dtype == torch.bool else convert(t).requires_grad_() for t in tensors]
        output = function(*inputs, **settings)
        given = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
        given = given.to(tensors[0].dtype).to(output.dtype)
        return output, torch.autograd.grad(output, [t for t in inputs if t.requires_grad], given)

    output, gradients = run(ours, torch.Tensor.detach)
    with sdpa_kernel(SDPBackend.MATH):
        expected, expected_gradients = run(theirs, torch.Tensor.double)
    tolerance = TOLERANCES[tensors[0].dtype]
    assert output.dtype == tensors[0].dtype
    assert_near(output, expected, tolerance)
    for place, pair in enumerate(zip(gradients, expected_gradients, strict=True)):
        assert_near(*pair, 2 * tolerance, f"gradient {place}")


def draw_call(draw, dtype, masks, sizes):
    def some_ones(shape):
        return [1 if draw.random() < 0.3 else length for length in shape]

    def numbers(*shape):
        if len(shape) > 2 and draw.random() < 0.5:
            return (
                torch.randn(*shape[:-3], shape[-2], shape[-3], shape[-1])
                .to(dtype)
                .transpose(-2, -3)
            )
        return torch.randn(shape).to(dtype)

    leading = [draw.randint(1, 3) for _ in range(draw.choice([0, 1, 2, 2, 2, 3, 4]))]
    queries, keys = draw.choice([1, 9, 33, 70]), draw.choice([1, 7, 64, 90])
    size, value_size = draw.choice(sizes)
    settings = {"scale": draw.choice([None, None, 0.2, -0.3])}
    own = [some_ones(leading) for _ in "qkv"]
    if leading and draw.random() < 0.4:
        settings["enable_gqa"] = True
        own[0][-1], own[1][-1], own[2][-1] = draw.choice([(4, 2, 2), (6, 2, 3), (3, 1, 1)])
    elif draw.random() < 0.2:
        own[1:] = [shape[1:] for shape in own[1:]]
    ends = (queries, size), (keys, size), (keys, value_size)
    tensors = [numbers(*start, *end) for start, end in zip(own, ends, strict=True)]

    scores = [*torch.broadcast_shapes(own[0], own[0] if "enable_gqa" in settings else own[1])]
    shape = some_ones([*scores, queries, keys])[draw.randint(0, len(scores)) :]
    match draw.choice(masks):
        case "causal":
            settings["is_causal"] = True
        case "keys":
            tensors.append(torch.rand(*some_ones(scores[:-1]), *[1] * bool(scores), 1, keys) < 0.7)
        case "boolean":
            tensors.append(torch.rand(shape) < 0.7)
        case "learned":
            tensors.append(
                torch.randn(shape).masked_fill(torch.rand(shape) < 0.2, -math.inf).to(dtype)
            )
    return tensors, settings


ALL_MASKS = [None, "causal", "keys", "boolean", "learned"]


@pytest.mark.parametrize(
    ("dtype", "masks", "sizes"),
    [
        pytest.param(torch.float32, ALL_MASKS, [(8, 8)], id="f32"),
        pytest.param(torch.float16, [None, "causal"], [(8, 8)], id="f16"),
        pytest.param(torch.bfloat16, ["learned"], [(8, 8)], id="bf16"),
        *(
            pytest.param(
                dtype, ALL_MASKS, [(5, 3), (64, 64)], id=str(dtype), marks=pytest.mark.slow
            )
            for dtype in TOLERANCES
        ),
    ],
)
def test_drawn_calls(dtype, masks, sizes, tiling, subtests):
    for seed in range(DRAWS):
        torch.manual_seed(seed)
        tensors, settings = draw_call(random.Random(seed), dtype, masks, sizes)
        with subtests.test(seed=seed, shapes=str([[*t.shape] for t in tensors]), **settings):
            assert_same(tensors, **settings)


def heads(*lengths):
    torch.manual_seed(0)
    return [torch.randn(2, 2, length, 8) for length in lengths]


@pytest.mark.quick_on_gpu
def test_causal_rows_start_at_the_top_left(tiling):
    assert_same(heads(30, 70, 70), is_causal=True)
    assert_same(heads(70, 30, 30), is_causal=True)


def test_causal_bias_objects():
    for make in causal_lower_right, causal_upper_left:
        tensors, mask = heads(10, 30, 30), make(10, 30)
        assert_near(ours(*tensors, mask), theirs(*tensors, mask), 5e-5)


def test_a_mask_beside_is_causal_hides_more():
    tensors, mask = heads(20, 20, 20), torch.rand(20, 20) < 0.7
    assert_near(ours(*tensors, mask, is_causal=True), theirs(*tensors, mask.tril()), 5e-5)


def test_a_row_of_the_lowest_float_gets_the_mean_of_the_values(tiling):
    mask = torch.zeros(20, 30)
    mask[3] = mask[:, 5] = torch.finfo(torch.float32).min
    mask[4] = -math.inf
    assert_same([*heads(20, 30, 30), mask])


def test_an_expanded_mask_gets_a_gradient_for_each_repeat():
    assert_same([*heads(20, 30, 30), torch.randn(20, 30).expand(2, 2, 20, 30)])


@pytest.mark.parametrize("lengths", [(0, 9, 9), (9, 0, 0)])
def test_no_queries_or_no_keys(lengths):
    assert_same(heads(*lengths))


def test_dropout_follows_manual_seed_in_both_passes():
    q, k = heads(40, 8)
    # With these values, the output is the weights.
    v = torch.eye(8).repeat(2, 2, 1, 1).requires_grad_()
    torch.manual_seed(1)
    first, second = ours(q, k, v, dropout_p=0.25), ours(q, k, v, dropout_p=0.25)
    torch.manual_seed(1)
    assert torch.equal(first, ours(q, k, v, dropout_p=0.25)) and not torch.equal(first, second)

    is_kept = first != 0
    assert 0.7 < is_kept.float().mean() < 0.8
    assert_near(first, theirs(q, k, v) * is_kept / 0.75, 5e-5)
    first.sum().backward()
    assert_near(v.grad[..., 0], first.sum(-2), 1e-4)
    assert not ours(q, k, v, dropout_p=1.0).any()


def test_autocast_chooses_the_type():
    tensors = heads(20, 30, 30)
    with torch.autocast("cpu", torch.float16):
        output, expected = ours(*tensors), theirs(*tensors)
    assert output.dtype == expected.dtype == torch.float16
    assert_near(output, expected, 2e-3)


X = torch.ones(2, 4, 6, 8)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"query": X.numpy()}, TypeError, "^query: "),
        ({"query": X.double()}, TypeError, "^query: "),
        ({"query": X.to_sparse()}, TypeError, "^query: "),
        ({"key": X.half()}, TypeError, "^key: "),
        ({"query": X[0, 0, 0]}, ValueError, "for query: "),
        ({"key": X[..., :4]}, ValueError, "for key: "),
        ({"key": X[:, :2]}, ValueError, "for key: .*enable_gqa"),
        ({"value": X[:, :3], "enable_gqa": True}, ValueError, "for value: "),
        ({"value": X[:, :, :5]}, ValueError, "for value: "),
        ({"attn_mask": torch.ones(6, 5)}, ValueError, "for attn_mask: "),
        ({"attn_mask": torch.ones(3, 2, 4, 6, 6)}, ValueError, "for attn_mask: "),
        ({"attn_mask": torch.ones(6, 6).long()}, TypeError, "^attn_mask: "),
        ({"dropout_p": -0.1}, ValueError, "^dropout_p: "),
        ({"scale": math.inf}, ValueError, "^scale: "),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, words):
    with pytest.raises(error, match=words):
        ours(**({"query": X, "key": X, "value": X} | arguments))
