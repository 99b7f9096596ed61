"""The forward and the backward pass, on arrays in host memory."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._devices import warn_once_without_gpu


class HostArray(NamedTuple):
    """An array with the name of its type. NumPy lacks bfloat16, so those are held as uint16."""

    array: NDArray[Any]
    dtype: str


def forward(
    description: str, inputs: Mapping[str, HostArray], output: HostArray, statistics: HostArray
) -> None:
    """Fills `output`, and `statistics` with the peak and the sum of each row's softmax."""
    warn_once_without_gpu()
    _native.attend(description, _all_readable(inputs), output, statistics)


def backward(
    description: str,
    inputs: Mapping[str, HostArray],
    results: tuple[HostArray, HostArray],
    grad_output: HostArray,
    grad_lse: HostArray | None,
    gradients: Mapping[str, HostArray],
) -> None:
    """Fills `gradients`, after a `forward` that gave these `results`."""
    given = _uploadable(grad_output), None if grad_lse is None else _contiguous(grad_lse)
    _native.differentiate(description, _all_readable(inputs), results, given, {**gradients})


def output_shape(q: Sequence[int], k: Sequence[int], v: Sequence[int]) -> tuple[int, ...]:
    """The shape of the output, from those of the inputs."""
    for name, shape in ("q", q), ("k", k), ("v", v):
        if not 2 <= len(shape) <= 4:
            raise ValueError(
                f"wrong shape for {name}: expected [batch, heads, tokens, size] or its last two or "
                f"three axes, found {list(shape)}"
            )
    return (*q[:-1], v[-1])


def _all_readable(inputs: Mapping[str, HostArray]) -> dict[str, tuple[NDArray[Any], str]]:
    return {
        name: _uploadable(array) if _native.holds_numbers(name) else _contiguous(array)
        for name, array in inputs.items()
    }


def _contiguous(held: HostArray) -> HostArray:
    return HostArray(np.asarray(held.array, order="C"), held.dtype)


def _uploadable(held: HostArray) -> HostArray:
    """The device takes an array's memory whole, so one with gaps is copied first.

    So is one whose last axis is strided, which the kernels would read slowly.
    """
    array = held.array
    repeats = [slice(0, 1) if stride == 0 else slice(None) for stride in array.strides[:-1]]
    distinct = array[(*repeats, ...)]
    reaches = zip(distinct.shape, distinct.strides, strict=True)
    span = distinct.itemsize + sum((length - 1) * stride for length, stride in reaches)
    has_plain_strides = all(
        stride >= 0 and stride % array.itemsize == 0 for stride in array.strides
    )
    if has_plain_strides and span <= distinct.nbytes and array.strides[-1:] == (array.itemsize,):
        return held
    return HostArray(np.broadcast_to(distinct.copy(), array.shape), held.dtype)
