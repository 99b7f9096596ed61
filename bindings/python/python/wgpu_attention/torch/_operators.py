"""Both passes as custom operators.

Each starts with the same arguments: the inputs, of which `q`, `k` and `v` come first, their names,
a description that `_settings.split` has taken apart, and the seed of dropout.
"""

from typing import Any

import torch
from torch import Tensor

from .. import _passes
from .._description import to_json
from .._passes import HostArray
from ._settings import join


@torch.library.custom_op("wgpu_attention::attend", mutates_args=())
def attend(
    inputs: list[Tensor],
    names: str,
    outline: str,
    integers: list[int],
    floats: list[float],
    seed: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """The output, and each row's peak and sum. The peak's gradient stands for that of lse."""
    output, statistics = _empty_results(inputs, torch.device("cpu"))
    call = _host_call(inputs, names, outline, integers, floats, seed)
    _passes.forward(*call, _held(output), _held(statistics))
    return output.to(inputs[0].device), statistics.to(inputs[0].device)


@torch.library.custom_op("wgpu_attention::differentiate", mutates_args=())
def differentiate(
    inputs: list[Tensor],
    names: str,
    outline: str,
    integers: list[int],
    floats: list[float],
    seed: Tensor | None,
    output: Tensor,
    statistics: Tensor,
    grad_output: Tensor,
    grad_lse: Tensor | None,
    wanted: list[int],
) -> list[Tensor]:
    """The gradients of the inputs at the places `wanted`."""
    gradients = {place: torch.empty_like(inputs[place], device="cpu") for place in wanted}
    _passes.backward(
        *_host_call(inputs, names, outline, integers, floats, seed),
        (_held(output), _held(statistics)),
        _held(grad_output),
        None if grad_lse is None else _held(grad_lse),
        {names.split(",")[place]: _held(gradient) for place, gradient in gradients.items()},
    )
    return [gradient.to(inputs[place].device) for place, gradient in gradients.items()]


@attend.register_fake
def _(inputs: list[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    return _empty_results(inputs, inputs[0].device)


@differentiate.register_fake
def _(inputs: list[Tensor], *others: Any) -> list[Tensor]:
    return [torch.empty_like(inputs[place]) for place in others[-1]]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    tensors, *ctx.settings, seed = inputs
    ctx.save_for_backward(*tensors, seed, *output)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad_output: Tensor | None, grad_statistics: Tensor | None) -> Any:
    *inputs, seed, output, statistics = ctx.saved_tensors
    wanted = [place for place, is_wanted in enumerate(ctx.needs_input_grad[0]) if is_wanted]
    grad_output = torch.zeros_like(output) if grad_output is None else grad_output
    grad_lse = None if grad_statistics is None else grad_statistics[..., 0]
    found = differentiate(
        inputs, *ctx.settings, seed, output, statistics, grad_output, grad_lse, wanted
    )
    gradients = dict(zip(wanted, found, strict=True))
    # An empty list of numbers counts as a list of tensors, whose gradient is a list too.
    others = [needs if needs == [] else None for needs in ctx.needs_input_grad[1:]]
    return [gradients.get(place) for place in range(len(inputs))], *others


attend.register_autograd(_backward, setup_context=_save)


def _empty_results(inputs: list[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    q, k, v = inputs[:3]
    shape = _passes.output_shape(q.shape, k.shape, v.shape)
    order = list(range(q.ndim))
    # Heads that were split from one projection can then be joined with no copy.
    if q.ndim > 2 and q.stride(-3) < q.stride(-2):
        order[-3], order[-2] = order[-2], order[-3]
    output = torch.empty_permuted(shape, order, dtype=q.dtype, device=device)
    return output, torch.empty((*shape[:-1], 2), dtype=torch.float32, device=device)


def _host_call(
    inputs: list[Tensor],
    names: str,
    outline: str,
    integers: list[int],
    floats: list[float],
    seed: Tensor | None,
) -> tuple[str, dict[str, HostArray]]:
    description = to_json(join(outline, integers, floats), None if seed is None else int(seed))
    return description, dict(zip(names.split(","), map(_held, inputs), strict=True))


def _held(tensor: Tensor) -> HostArray:
    """It shares the memory of a tensor that is on the host."""
    dtype = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_floating_point() and dtype not in ("float16", "float32", "float64"):
        tensor = tensor.view(torch.uint16 if tensor.itemsize == 2 else torch.uint8)
    return HostArray(tensor.numpy(force=True), dtype)
