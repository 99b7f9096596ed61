"""Attention with the library's patterns, position schemes and packed sequences."""

from typing import Any, Literal, overload

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._description import Fields, Pattern, describe
from ._operators import attend
from ._settings import split


@overload
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = ...,
    causal: bool = ...,
    query_offset: int | None = ...,
    softcap: float | None = ...,
    dropout: float = ...,
    position: Fields | None = ...,
    pattern: Pattern | None = ...,
    custom: Fields | None = ...,
    return_lse: Literal[False] = ...,
    **tensors: Any,
) -> Tensor: ...
@overload
def attention(
    q: Tensor, k: Tensor, v: Tensor, *, return_lse: Literal[True], **arguments: Any
) -> tuple[Tensor, Tensor]: ...
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    causal: bool = False,
    query_offset: int | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    position: Fields | None = None,
    pattern: Pattern | None = None,
    custom: Fields | None = None,
    return_lse: bool = False,
    **tensors: Any,
) -> Tensor | tuple[Tensor, Tensor]:
    """As `wgpu_attention.attention`, with gradients for `q`, `k`, `v`, tables, `bias` and `sinks`.

    Dropout follows `torch.manual_seed`. The results are on the device of `q`.
    """
    description = describe(
        pattern,
        dropout,
        scale=scale,
        causal=causal,
        query_offset=query_offset,
        softcap=softcap,
        position=position,
        custom=custom,
    )
    named = {"q": q, "k": k, "v": v, **{n: t for n, t in tensors.items() if t is not None}}
    inputs = [_read(name, tensor) for name, tensor in named.items()]
    seed = None if description["dropout"] is None else torch.randint(2**63 - 1, (), device="cpu")
    results: tuple[Tensor, Tensor] = attend(inputs, ",".join(named), *split(description), seed)
    output, statistics = results
    if not return_lse:
        return output
    return output, statistics[..., 0] + statistics[..., 1].detach().log()


def check_plain(name: str, tensor: Any) -> None:
    """Refuses all but a plain tensor."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name}: expected a tensor, found {type(tensor).__name__}")
    if tensor.is_nested or tensor.layout != torch.strided:
        raise TypeError(f"{name}: expected a dense tensor, found a nested or sparse one")
    # A custom operator would drop the tangent in silence.
    if unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        raise NotImplementedError(f"{name}: there is no forward-mode derivative")


def _read(name: str, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        try:
            value = torch.as_tensor(value, device="cpu")
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(f"{name}: expected a tensor ({error})") from error
    check_plain(name, value)
    tensor: Tensor = value
    return tensor
