"""A description as the arguments of an operator, which may be only text and numbers.

The numbers travel apart from the text. So under `torch.compile` they can follow a dynamic length.
"""

import json
from typing import Any

import torch

from .._description import Fields, map_leaves


def split(description: Fields) -> tuple[str, list[int], list[float]]:
    """The description with zeros for its numbers, and those numbers in order."""
    integers: list[int] = []
    floats: list[float] = []

    def take(leaf: Any) -> Any:
        if isinstance(leaf, float):
            floats.append(leaf)
            return 0.0
        # An operator's integers have 64 bits, so a larger seed stays in the text.
        if isinstance(leaf, int) and not isinstance(leaf, bool) and -(2**63) < leaf < 2**63 - 1:
            integers.append(leaf)
            return 0
        return leaf

    return _text_of(map_leaves(description, take)), integers, floats


def join(outline: str, integers: list[int], floats: list[float]) -> Fields:
    """The reverse of `split`."""
    numbers = {int: iter(integers), float: iter(floats)}

    def fill(leaf: Any) -> Any:
        return next(numbers[type(leaf)]) if type(leaf) in numbers and leaf == 0 else leaf

    description: Fields = map_leaves(json.loads(outline), fill)
    return description


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _text_of(outline: Fields) -> str:
    return json.dumps(outline)
