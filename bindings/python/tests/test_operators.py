"""`wgpu_attention.torch.attention` as an operator of PyTorch's."""

import pytest
import torch

from support import assert_near
from wgpu_attention.torch import attention, scaled_dot_product_attention
from wgpu_attention.torch._settings import join, split


def leaves(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def model(x, table, mask):
    x = x.transpose(1, 2)
    position = {"type": "t5", "bidirectional": True, "max_distance": 20}
    window = {"type": "window", "left": x.shape[2] // 2, "right": 0}
    y, lse = attention(x, x, x, position=position, t5_table=table, pattern=window, return_lse=True)
    return scaled_dot_product_attention(y, x, x, mask, scale=0.3) + lse[..., None]


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_one_compiled_graph_serves_every_length(backend):
    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=True)
    for tokens, stance in (20, "default"), (31, "fail_on_recompile"):
        inputs = leaves((3, tokens, 2, 8), (16, 2), (tokens, tokens))
        with torch.compiler.set_stance(stance):
            outputs = compiled(*inputs), model(*inputs)
        assert_near(*outputs, 1e-6)
        gradients = (torch.autograd.grad(output.square().sum(), inputs) for output in outputs)
        for pair in zip(*gradients, strict=True):
            assert_near(*pair, 1e-5)


def test_compiled_dropout_follows_manual_seed():
    (x,) = leaves((2, 2, 20, 8))
    compiled = torch.compile(scaled_dot_product_attention, backend="aot_eager", fullgraph=True)

    def dropped(seed):
        torch.manual_seed(seed)
        return compiled(x, x, x, dropout_p=0.5)

    assert torch.equal(dropped(1), dropped(1)) and not torch.equal(dropped(1), dropped(2))


def test_the_operator_passes_pytorchs_checks():
    inputs = [x.transpose(1, 2).detach().requires_grad_() for x in leaves(*[(2, 20, 2, 8)] * 3)]
    arguments = inputs, "q,k,v", *split({"dropout": None, "scale": 0.5}), None
    outcomes = torch.library.opcheck(torch.ops.wgpu_attention.attend, arguments)
    assert set(outcomes.values()) == {"SUCCESS"}


def test_settings_survive_their_way_through_an_operator():
    settings = {"a": [0, 0.0, False, None, -3, 2**64 - 1], "b": {"c": 'say "0"', "d": 1.5, "e": 2}}
    assert repr(join(*split(settings))) == repr(settings)


def test_heads_of_one_projection_can_be_joined_with_no_copy():
    (x,) = leaves((2, 20, 2, 8))
    assert attention(*[x.transpose(1, 2)] * 3).transpose(1, 2).is_contiguous()
    assert attention(x, x, x).is_contiguous()


def test_results_are_on_the_device_of_the_queries():
    x = torch.ones(2, 2, 20, 8, device="meta")
    assert scaled_dot_product_attention(x, x, x).device == x.device


def test_a_gradient_that_does_not_exist_is_refused():
    x, slopes = leaves((2, 2, 20, 8), (2,))
    output = attention(x, x, x, position={"type": "alibi"}, alibi_slopes=slopes)
    with pytest.raises(ValueError, match="^alibi_slopes: "):
        output.sum().backward()
    (gradient,) = torch.autograd.grad(attention(x, x, x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="wgpu_attention.differentiate"):
        gradient.sum().backward()
    with pytest.raises(NotImplementedError, match="^q: "):
        torch.func.jvp(lambda q: attention(q, x, x), (x,), (x,))


@pytest.mark.parametrize("dtype", [torch.float64, torch.int32, torch.float8_e5m2])
def test_other_types_are_refused(dtype):
    x = torch.ones(2, 20, 8)
    with pytest.raises(TypeError, match="for k: "):
        attention(x, x.to(dtype), x)


def test_a_compiled_call_follows_its_settings():
    (x,) = leaves((2, 2, 20, 8))

    def call(x, settings):
        return attention(x, x, x, **settings)

    compiled = torch.compile(call, backend="eager", fullgraph=True)
    for causal, scale, part in (
        (False, 0.5, {"type": "chunks", "size": [4]}),
        (True, 0.5, {"type": "chunks", "size": [4]}),
        (True, 0.5, {"type": "neighbourhood", "size": [4]}),
        (True, 0.25, {"type": "neighbourhood", "size": [5]}),
        (True, 0.125, {"type": "neighbourhood", "size": [6]}),
    ):
        settings = {"causal": causal, "scale": scale, "pattern": part}
        assert torch.equal(compiled(x, settings), call(x, settings))
