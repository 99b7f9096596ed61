"""The functions that transformers calls by the name of an attention implementation.

A name with no mask function would get no mask at all, and lose the padding.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import bidirectional_mask_function, causal_mask_function

from ._heads import attend, refuse_weights

IMPLEMENTATION = "wgpu_attention"
# For models that work on their mask, and expect the additive form of eager attention.
ADDITIVE_IMPLEMENTATION = "wgpu_attention_additive"


def _key_mask(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor,
    mask_function: Callable[..., Any],
    attention_mask: Tensor | None,
    device: torch.device,
    local_size: int | None = None,
    **_: Any,
) -> Tensor | None:
    """`[batch, keys]`, true for the real ones. It ends before the free slots of a static cache."""
    is_causal = mask_function is causal_mask_function
    if not (is_causal or mask_function is bidirectional_mask_function or local_size is not None):
        raise ValueError("mask_function: an accelerated model takes only padding masks")
    keys = int(q_offset) + q_length if is_causal else kv_length
    if attention_mask is None:
        return None if keys == kv_length else torch.ones(batch_size, keys, device=device).bool()
    return torch.nn.functional.pad(attention_mask, (0, keys - attention_mask.shape[1]))


def _additive_key_mask(
    *, attention_mask: Tensor | None, dtype: torch.dtype, **_: Any
) -> Tensor | None:
    """`[batch, 1, 1, keys]`."""
    if attention_mask is None:
        return None
    zero = attention_mask.new_zeros((), dtype=dtype)
    return torch.where(attention_mask, zero, torch.finfo(dtype).min)[:, None, None]


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    scaling: float,
    dropout: float,
    sliding_window: int | None = None,
    position_bias: Tensor | None = None,
    is_causal: bool = True,
    output_attentions: bool | None = None,
    wgpu_settings: dict[str, Any] | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """`wgpu_settings` are further arguments of `attention`, in place of `position_bias`."""
    refuse_weights(output_attentions)
    settings: dict[str, Any] = (
        {"bias": position_bias} if wgpu_settings is None else {**wgpu_settings}
    )
    # A mask of four axes says all that is hidden.
    if attention_mask is None or attention_mask.ndim == 2:
        settings["causal"] = module.is_causal and is_causal
        if sliding_window is not None:
            reach = sliding_window - 1
            settings["pattern"] = {"type": "window", "left": reach, "right": reach}
        if attention_mask is not None and settings["causal"]:
            filled = attention_mask.shape[1]
            key, value = key[:, :, :filled], value[:, :, :filled]
            if settings.get("bias") is not None:
                settings["bias"] = settings["bias"][..., :filled]
    output = attend(query, key, value, attention_mask, scale=scaling, dropout=dropout, **settings)
    return output.transpose(1, 2), None


for _name, _mask in (IMPLEMENTATION, _key_mask), (ADDITIVE_IMPLEMENTATION, _additive_key_mask):
    AttentionInterface.register(_name, _attend)
    AttentionMaskInterface.register(_name, _mask)
