"""The list of devices, and the choice among them."""

import functools
import os
import warnings
from dataclasses import dataclass
from typing import Literal

from . import _native

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_native.after_fork)


@dataclass(frozen=True)
class Device:
    """A GPU or a software driver, as one back end reaches it."""

    index: int
    name: str
    backend: str
    kind: Literal["discrete", "integrated", "virtual", "software", "other"]
    driver: str


def devices() -> list[Device]:
    """Every device. A GPU that several back ends reach is listed once for each."""
    return [Device(**fields) for fields in _native.adapters()]


def current_device() -> Device:
    """The device that calls run on. This opens it, if no call has."""
    return Device(**_native.current_adapter())


def use_device(
    device: Device | int | str | None = None,
    *,
    tiling: Literal["auto", "gpu", "cpu", "matrix"] = "auto",
) -> Device:
    """Moves all later calls of this process to a device, and returns it.

    `device` is one of `devices()`, its index, or a part of its name. None is the fastest one.
    `tiling` can force the kernels for GPUs, for software drivers, or for tensor cores.
    """
    _native.choose(None if device is None else _index_of(device), tiling)
    return current_device()


def _index_of(wanted: Device | int | str) -> int:
    listed = devices()
    for device in listed:
        is_named = isinstance(wanted, str) and wanted.lower() in device.name.lower()
        if is_named or wanted in (device, device.index):
            return device.index
    choices = ", ".join(f"{device.index} ({device.name})" for device in listed)
    raise ValueError(f"device: expected one of [{choices}], found {wanted!r}")


@functools.cache
def warn_once_without_gpu() -> None:
    """Says so if the first call runs on a software driver."""
    if (name := _native.software_driver()) is not None:
        message = (
            f"wgpu_attention is using the software driver {name}, not a GPU. "
            "It is slower than PyTorch's own attention on the CPU."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
