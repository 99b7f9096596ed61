"""A call's settings, as the description of a case file."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

Fields: TypeAlias = Mapping[str, Any]
Pattern: TypeAlias = Fields | Sequence[Fields]


def describe(pattern: Pattern | None, dropout: float, **fields: Any) -> dict[str, Any]:
    """The description in plain values, but for the seed of dropout."""
    fields["pattern"] = [pattern] if isinstance(pattern, Mapping) else pattern
    fields["dropout"] = None if dropout == 0 else {"rate": dropout}
    return {name: map_leaves(value, _plain) for name, value in fields.items()}


def to_json(description: Fields, seed: int | None) -> str:
    """The text that the native module reads. Its reader names the field of any wrong value."""
    if description["dropout"] is not None:
        description = {**description, "dropout": {**description["dropout"], "seed": seed}}
    return json.dumps(map_leaves(description, _expressible))


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Converts what is neither a mapping nor a list, in order."""
    if isinstance(value, Mapping):
        return {name: map_leaves(field, convert) for name, field in value.items()}
    if isinstance(value, list | tuple | range):
        return [map_leaves(item, convert) for item in value]
    return convert(value)


def _plain(leaf: Any) -> Any:
    if leaf is None or isinstance(leaf, str | int | float):
        return leaf
    return leaf.tolist() if hasattr(leaf, "tolist") else repr(leaf)


def _expressible(leaf: Any) -> Any:
    leaf = _plain(leaf)
    return repr(leaf) if isinstance(leaf, float) and not math.isfinite(leaf) else leaf
