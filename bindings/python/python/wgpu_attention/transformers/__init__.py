"""Models of Hugging Face transformers, with their attention on the library's kernels."""

from ._accelerate import accelerate

__all__ = ["accelerate"]
