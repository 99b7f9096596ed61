"""PyTorch's masks as the library's inputs."""

import math

import torch
from torch import Tensor

# The library hides a key whose bias is -1e30 or less. This one still absorbs any score.
_LOWEST_ADDED = -1e29


def mask_inputs(mask: Tensor, keys: int, dtype: torch.dtype) -> dict[str, Tensor]:
    """The input for a boolean or an additive mask of four axes, on queries of type `dtype`."""
    if mask.dtype != torch.bool:
        return {"bias": _hiding_only_at_infinity(mask)}
    mask = without_repeats(mask)
    if mask.shape[1:] == (1, 1, keys):
        return {"key_mask": mask[:, 0, 0]}
    # As a pattern it would be planned on the host, pair by pair and again for each new mask.
    return {"bias": torch.where(mask, mask.new_zeros((), dtype=dtype), -math.inf)}


def without_repeats(mask: Tensor) -> Tensor:
    """Undoes `expand`, unless each repeat needs a gradient of its own."""
    if mask.requires_grad:
        return mask
    return mask[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in mask.stride())]


def _hiding_only_at_infinity(bias: Tensor) -> Tensor:
    """In PyTorch, a row that has the lowest float for every key still gets the mean of the values."""
    bias = without_repeats(bias)
    if torch.finfo(bias.dtype).min > _LOWEST_ADDED:
        return bias
    is_low = (bias < _LOWEST_ADDED) & (bias > -math.inf)
    if not torch.compiler.is_compiling() and not is_low.any():
        return bias
    raised = bias - bias.detach() + _LOWEST_ADDED if bias.requires_grad else _LOWEST_ADDED
    return torch.where(is_low, raised, bias)
