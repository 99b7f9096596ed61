"""What `accelerate` changes in the models of one type."""

from dataclasses import dataclass
from typing import Any

from torch import nn


@dataclass(frozen=True)
class Family:
    # The name that chooses the form of the models' masks, unless they make their own.
    implementation: str | None
    # A module becomes the subclass whose last base is its class. So it keeps its state and its
    # hooks, and can still be copied and pickled.
    subclasses: tuple[type[nn.Module], ...]
    # Fields of the configuration that must be off.
    refused_options: tuple[str, ...] = ()

    def replacements(self, model: Any) -> list[tuple[nn.Module, type[nn.Module]]]:
        """Each module to change, with its new class. It raises if the model cannot be served."""
        refusal = f"cannot accelerate {type(model).__name__}"
        for option in ("output_attentions", *self.refused_options):
            if getattr(model.config, option, False):
                raise ValueError(f"{refusal} with config.{option}")
        found = []
        for subclass in self.subclasses:
            base = subclass.__bases__[-1]
            modules = [pair for pair in model.named_modules() if isinstance(pair[1], base)]
            if not modules:
                raise ValueError(f"{refusal}: it has no {base.__name__}")
            for name, module in modules:
                if type(module) not in (base, subclass) or "forward" in vars(module):
                    cause = "a subclass, a patch or a device_map that offloads it"
                    raise ValueError(f"{refusal}: {name} has a forward of its own, from {cause}")
                found.append((module, subclass))
        return found
