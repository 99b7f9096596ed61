"""ModernBERT, whose windows and rotated heads come through transformers' attention interface."""

from transformers.models.modernbert.modeling_modernbert import ModernBertAttention

from ._family import Family
from ._interface import IMPLEMENTATION


class WgpuModernBertAttention(ModernBertAttention):
    """Its name shows in the model's summary, and makes unpickling register the interface."""


FAMILY = Family(IMPLEMENTATION, (WgpuModernBertAttention,))
