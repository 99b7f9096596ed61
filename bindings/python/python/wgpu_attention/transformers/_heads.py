"""Attention between a model's projections."""

from typing import Any

import torch
from torch import Tensor

from ..torch import attention
from ..torch._masks import mask_inputs


def split_heads(projected: Tensor, heads: int) -> Tensor:
    """From `[..., tokens, width]` to `[..., heads, tokens, size]`."""
    return torch.unflatten(projected, -1, (heads, -1)).transpose(-3, -2)


def join_heads(attended: Tensor) -> Tensor:
    """The reverse of `split_heads`."""
    return attended.transpose(-3, -2).flatten(-2)


def refuse_weights(output_attentions: bool | None) -> None:
    """The weights would be the `L × L` tensors that an accelerated model is there to avoid."""
    if output_attentions:
        raise ValueError("output_attentions: an accelerated model has no attention weights")


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, **settings: Any) -> Tensor:
    """Attention under a mask of the real keys, `[batch, keys]`, or a caller's own of four axes.

    As in transformers, a row that sees no key gets the mean of the values.
    """
    if mask is None:
        return attention(q, k, v, return_lse=False, **settings)
    masks = {"key_mask": mask} if mask.ndim == 2 else mask_inputs(mask, k.shape[2], q.dtype)
    if "bias" in masks and settings.get("bias") is not None:
        masks["bias"] = masks["bias"] + settings["bias"]
    output, lse = attention(q, k, v, return_lse=True, **(settings | masks))
    sees_nothing = lse.detach().isneginf()
    if not torch.compiler.is_compiling() and not sees_nothing.any():
        return output
    return torch.where(sees_nothing[..., None], v.mean(2, keepdim=True).to(q.dtype), output)
