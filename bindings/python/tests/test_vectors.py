"""The library's test vectors, whose names and descriptions are the package's arguments."""

import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import wgpu_attention
import wgpu_attention.torch
from support import REPOSITORY, TOLERANCES, assert_near

VECTORS = REPOSITORY / "tests/vectors"
FOLDERS = ["custom", "edges", "gradients", "models", "packed", "schemes", "selected", "serving"]
QUICK = {
    "edges/alibi_own_slopes",
    "edges/cache_lengths",
    "edges/packed_segments",
    "gradients/through_lse",
    "packed/cross_causal",
    "schemes/swin_shifted",
    "selected/with_window_and_t5",
    "custom/custom_forgetting_gate",
}


def vectors(*, with_gradients):
    paths = [path for folder in FOLDERS for path in sorted((VECTORS / folder).iterdir())]
    chosen = [path for path in paths if (b'"grad_output"' in path.read_bytes()) == with_gradients]
    names = [f"{path.parent.name}/{path.stem}" for path in chosen]
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in names]


def read(name):
    path = VECTORS / f"{name}.safetensors"
    with safe_open(path, "pt") as file:
        tensors, metadata = load_file(path), file.metadata() or {}
    settings = json.loads(metadata.get("attention", "{}"))
    if settings.get("position", {}).get("type") == "deberta":
        settings.setdefault("scale", tensors["q"].shape[-1] ** -0.5)
    tolerance = float(metadata.get("tolerance", TOLERANCES[tensors["q"].dtype]))
    return tensors, settings, tolerance


def test_the_quick_vectors_exist():
    assert all((VECTORS / f"{name}.safetensors").exists() for name in QUICK)


@pytest.mark.parametrize("vector", vectors(with_gradients=False))
def test_outputs(vector, tiling):
    tensors, settings, tolerance = read(vector)
    expected = tensors.pop("expected")
    if any(tensor.dtype == torch.bfloat16 for tensor in tensors.values()):
        output = wgpu_attention.torch.attention(**tensors, **settings)
    else:
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        output = wgpu_attention.attention(**arrays, **settings)
    assert_near(output.reshape(expected.shape), expected, tolerance)


@pytest.mark.parametrize("vector", vectors(with_gradients=True))
def test_gradients(vector, tiling):
    tensors, settings, tolerance = read(vector)
    expected = {name: tensors.pop(name) for name in list(tensors) if name.startswith("expected")}
    given = [tensors.pop(name) for name in ("grad_output", "grad_lse") if name in tensors]
    wanted = [name.removeprefix("expected_grad_") for name in expected if name != "expected"]
    inputs = [tensors[name].requires_grad_() for name in wanted]

    results = wgpu_attention.torch.attention(**tensors, **settings, return_lse=True)
    assert_near(results[0], expected["expected"], tolerance)
    gradients = torch.autograd.grad(results[: len(given)], inputs, given)
    for name, gradient in zip(wanted, gradients, strict=True):
        own = 2 * max(tolerance, TOLERANCES[gradient.dtype])
        assert_near(gradient, expected[f"expected_grad_{name}"], own, name)
