"""Attention on NumPy arrays."""

import secrets
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._description import Fields, Pattern, describe, to_json
from ._passes import HostArray, forward, output_shape


@overload
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    scale: float | None = ...,
    causal: bool = ...,
    query_offset: int | None = ...,
    softcap: float | None = ...,
    dropout: float = ...,
    seed: int | None = ...,
    position: Fields | None = ...,
    pattern: Pattern | None = ...,
    custom: Fields | None = ...,
    return_lse: Literal[False] = ...,
    **arrays: ArrayLike | None,
) -> NDArray[Any]: ...
@overload
def attention(
    q: ArrayLike, k: ArrayLike, v: ArrayLike, *, return_lse: Literal[True], **arguments: Any
) -> tuple[NDArray[Any], NDArray[np.float32]]: ...
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    scale: float | None = None,
    causal: bool = False,
    query_offset: int | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    seed: int | None = None,
    position: Fields | None = None,
    pattern: Pattern | None = None,
    custom: Fields | None = None,
    return_lse: bool = False,
    **arrays: ArrayLike | None,
) -> NDArray[Any] | tuple[NDArray[Any], NDArray[np.float32]]:
    """Attention of `q` on `k` and `v`, which are `[batch, heads, tokens, size]`.

    The settings are the fields of a case file's description, and `arrays` are its other tensors by
    name, such as `t5_table`, `key_mask` or `query_starts`. The output has the type of `q`, but
    float64 is rounded to float32. Without a `seed`, each call draws its own dropout.
    `return_lse` adds the logarithm of each row's softmax denominator.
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
    given = {name: array for name, array in arrays.items() if array is not None}
    inputs = {name: _read(name, array) for name, array in {"q": q, "k": k, "v": v, **given}.items()}
    shape = output_shape(*(inputs[name].shape for name in "qkv"))
    output, statistics = np.empty(shape, inputs["q"].dtype), np.empty((*shape[:-1], 2), np.float32)
    text = to_json(description, secrets.randbits(64) if seed is None else seed)
    held = {name: _held(array) for name, array in inputs.items()}
    forward(text, held, _held(output), _held(statistics))
    if not return_lse:
        return output
    with np.errstate(divide="ignore"):
        return output, statistics[..., 0] + np.log(statistics[..., 1])


def _read(name: str, value: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name}: expected an array ({error})") from error
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(f"wrong element type for {name}: expected numbers, found {array.dtype}")
    if array.dtype.name == "float64" and _native.holds_numbers(name):
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _held(array: NDArray[Any]) -> HostArray:
    name = array.dtype.name
    return HostArray(array.view(np.uint16) if name == "bfloat16" else array, name)
