"""Finds a model's attention, and replaces it in place."""

import copy
from typing import Any, TypeVar

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from . import _big_bird, _conformer, _deberta, _longformer, _modernbert, _t5
from ._family import Family

Model = TypeVar("Model", bound=nn.Module)

_FAMILIES = {
    "big_bird": _big_bird.FAMILY,
    "deberta-v2": _deberta.FAMILY,
    "longformer": _longformer.FAMILY,
    "modernbert": _modernbert.FAMILY,
    "t5": _t5.FAMILY,
    "wav2vec2-bert": _conformer.BERT_FAMILY,
    "wav2vec2-conformer": _conformer.CONFORMER_FAMILY,
}


def accelerate(model: Model) -> Model:
    """Moves the attention of a model to the library's kernels, in place, and returns the model.

    It keeps its parameters and their names. The model may be wrapped, as by PEFT. One that cannot
    be served is refused with a `ValueError`, and stays as it was.
    """
    modules = dict(model.named_modules()) if isinstance(model, nn.Module) else {}
    parts = [module for module in modules.values() if isinstance(module, PreTrainedModel)]
    if not parts:
        raise TypeError(f"model: expected a model of transformers, found {type(model).__name__}")
    replacements = [pair for part in parts for pair in _family_of(part).replacements(part)]

    # Other models may share a configuration, and they must keep their masks.
    own_configs: dict[int, Any] = {}
    configured = [(module, vars(module).get("config")) for module in modules.values()]
    for module, config in configured:
        if isinstance(config, PreTrainedConfig):
            module.config = copy.deepcopy(config, own_configs)
    for part in parts:
        if implementation := _family_of(part).implementation:
            part.config._attn_implementation = implementation
    for module, subclass in replacements:
        module.__class__ = subclass
    return model


def _family_of(model: Any) -> Family:
    model_type = model.config.model_type
    if model_type not in _FAMILIES:
        raise ValueError(
            f"cannot accelerate {type(model).__name__}: expected a model_type among "
            f"{', '.join(_FAMILIES)}, found {model_type}"
        )
    return _FAMILIES[model_type]
