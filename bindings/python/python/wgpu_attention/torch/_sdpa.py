"""PyTorch's `scaled_dot_product_attention`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias, CausalVariant

from ._attention import attention, check_plain
from ._masks import mask_inputs, without_repeats

_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`torch.nn.functional.scaled_dot_product_attention`, with the same arguments and meanings."""
    query, key, value = _operands(query=query, key=key, value=value)
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p: expected a number from 0 to 1, found {dropout_p}")
    axes = max(query.ndim, key.ndim, value.ndim)
    *items, heads = _leading_shape(query, key, value, enable_gqa)
    queries, keys = query.shape[-2], key.shape[-2]

    causal, query_offset = is_causal, 0
    masks: dict[str, Any] = {}
    if isinstance(attn_mask, CausalBias):
        if is_causal:
            raise ValueError("is_causal: expected False beside a causal attn_mask, found True")
        causal = True
        query_offset = keys - queries if attn_mask.variant == CausalVariant.LOWER_RIGHT else 0
    elif attn_mask is not None:
        _check_mask(attn_mask, query, (*items, heads, queries, keys)[-axes:])
        masks = mask_inputs(_folded(without_repeats(attn_mask), items), keys, query.dtype)

    key, value = _with_equal_heads(_folded(key, items), _folded(value, items))
    output = attention(
        _folded(query, items).expand(math.prod(items), heads, -1, -1),
        key,
        value,
        scale=scale,
        causal=causal,
        query_offset=query_offset,
        dropout=dropout_p if dropout_p < 1 else 0.0,
        return_lse=False,
        **masks,
    )
    output = output.view((*items, *output.shape[1:])[-axes:])
    return output if dropout_p < 1 else output * 0


def _operands(**named: Tensor) -> list[Tensor]:
    """The tensors in their one type, which autocast may choose."""
    operands: list[Tensor] = []
    for name, tensor in named.items():
        check_plain(name, tensor)
        if tensor.ndim < 2:
            raise _wrong_shape(name, "at least two axes", tensor)
        if tensor.dtype not in _FLOATS:
            expected = "float32, float16 or bfloat16"
            raise TypeError(f"{name}: expected {expected}, found {tensor.dtype}")
        if _is_autocast(tensor):
            tensor = tensor.to(torch.get_autocast_dtype(tensor.device.type))
        if operands and tensor.dtype != operands[0].dtype:
            raise TypeError(f"{name}: expected {operands[0].dtype} as query, found {tensor.dtype}")
        operands.append(tensor)
    return operands


def _is_autocast(tensor: Tensor) -> bool:
    kind = tensor.device.type
    return torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)


def _leading_shape(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> list[int]:
    """The output's axes before the queries. The last is that of the heads, even if it has none."""
    if key.shape[-1] != query.shape[-1]:
        raise _wrong_shape("key", f"the query's head size, {query.shape[-1]}", key)
    if value.shape[-2] != key.shape[-2]:
        raise _wrong_shape("value", f"one row for each of the {key.shape[-2]} keys", value)
    axes = max(query.ndim, key.ndim, value.ndim, 3)
    leading = _padded(query.shape, axes)[:-2]
    for name, tensor in ("key", key), ("value", value):
        own = _padded(tensor.shape, axes)[:-2]
        if enable_gqa:
            if own[-1] == 0 or leading[-1] % own[-1] != 0:
                raise _wrong_shape(name, f"heads that divide the query's {leading[-1]}", tensor)
            own[-1] = 1
        pairs = list(zip(leading, own, strict=True))
        if any(ours != theirs and ours != 1 and theirs != 1 for ours, theirs in pairs):
            expected = f"leading axes that broadcast with {leading} (fewer heads need enable_gqa)"
            raise _wrong_shape(name, expected, tensor)
        leading = [theirs if ours == 1 else ours for ours, theirs in pairs]
    return leading


def _check_mask(mask: Tensor, query: Tensor, scores: Sequence[int]) -> None:
    check_plain("attn_mask", mask)
    floats = _FLOATS if _is_autocast(query) else (torch.float32, query.dtype)
    if mask.dtype != torch.bool and mask.dtype not in floats:
        expected = "bool, float32 or the query's type"
        raise TypeError(f"attn_mask: expected {expected}, found {mask.dtype}")
    pairs = zip(_padded(mask.shape, len(scores)), scores, strict=True)
    if mask.ndim > len(scores) or any(own != 1 and own != full for own, full in pairs):
        raise _wrong_shape("attn_mask", f"one that broadcasts to {list(scores)}", mask)


def _folded(tensor: Tensor, items: Sequence[int]) -> Tensor:
    """With one axis for all `items`. It has length 1 if they share the tensor."""
    shape = _padded(tensor.shape, len(items) + 3)
    if all(length == 1 for length in shape[:-3]):
        return tensor.reshape(1, *shape[-3:])
    return tensor.expand(*items, *shape[-3:]).reshape(math.prod(items), *shape[-3:])


def _with_equal_heads(key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    if key.shape[1] == value.shape[1]:
        return key, value
    heads = math.lcm(key.shape[1], value.shape[1])

    def repeated(tensor: Tensor) -> Tensor:
        return tensor.unsqueeze(2).expand(-1, -1, heads // tensor.shape[1], -1, -1).flatten(1, 2)

    return repeated(key), repeated(value)


def _padded(shape: Sequence[int], axes: int) -> list[int]:
    return [1] * (axes - len(shape)) + list(shape)


def _wrong_shape(name: str, expected: str, tensor: Tensor) -> ValueError:
    return ValueError(f"wrong shape for {name}: expected {expected}, found {list(tensor.shape)}")
