"""Transformer attention on any GPU, for NumPy arrays.

`wgpu_attention.torch` has it for PyTorch, and `wgpu_attention.transformers` for whole models.
"""

from ._arrays import attention
from ._devices import Device, current_device, devices, use_device
from ._native import DeviceError

__all__ = ["Device", "DeviceError", "attention", "current_device", "devices", "use_device"]
