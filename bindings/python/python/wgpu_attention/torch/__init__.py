"""Attention for PyTorch, with autograd. Tensors may be on any device, and go through the host."""

from ._attention import attention
from ._sdpa import scaled_dot_product_attention

__all__ = ["attention", "scaled_dot_product_attention"]
