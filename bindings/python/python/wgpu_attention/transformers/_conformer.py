"""Wav2Vec2-BERT and Wav2Vec2-Conformer, whose attention has the same parts."""

from typing import Any

import torch
from torch import Tensor
from transformers.models.wav2vec2_bert.modeling_wav2vec2_bert import Wav2Vec2BertSelfAttention
from transformers.models.wav2vec2_conformer.modeling_wav2vec2_conformer import (
    Wav2Vec2ConformerSelfAttention,
)

from ._family import Family
from ._heads import attend, join_heads, refuse_weights, split_heads
from ._interface import IMPLEMENTATION


class _RelativeAttention:
    """Serves the two schemes for which the models would build a bias.

    Rotary positions need none, and reach the library through transformers' interface.
    """

    def forward(
        self: Any,
        hidden_states: Tensor,
        attention_mask: Tensor | None = None,
        relative_position_embeddings: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        if self.position_embeddings_type == "relative":
            settings = _transformer_xl(self, relative_position_embeddings)
        elif self.position_embeddings_type == "relative_key":
            settings = _shaw(self)
        else:
            plain: Any = super()
            return plain.forward(
                hidden_states, attention_mask, relative_position_embeddings, **kwargs
            )
        refuse_weights(kwargs.get("output_attentions"))
        q, k, v = (
            split_heads(project(hidden_states), self.num_heads)
            for project in (self.linear_q, self.linear_k, self.linear_v)
        )
        dropout = self.dropout.p if self.training else 0.0
        output = attend(q, k, v, attention_mask, scale=self.scaling, dropout=dropout, **settings)
        return self.linear_out(join_heads(output)), None


def _transformer_xl(module: Any, sinusoids: Tensor | None) -> dict[str, Any]:
    table = split_heads(module.linear_pos(sinusoids)[0], module.num_heads)
    reach = table.shape[1] // 2
    return {
        "position": {"type": "xl", "left": reach, "right": reach},
        "xl_keys": table,
        "xl_content_bias": module.pos_bias_u,
        "xl_position_bias": module.pos_bias_v,
    }


def _shaw(module: Any) -> dict[str, Any]:
    left, right = module.left_max_position_embeddings, module.right_max_position_embeddings
    rows = torch.arange(left + right + 1, device=module.distance_embedding.weight.device)
    return {
        "position": {"type": "shaw", "left": left, "right": right},
        "shaw_keys": module.distance_embedding(rows),
    }


class WgpuWav2Vec2BertSelfAttention(_RelativeAttention, Wav2Vec2BertSelfAttention):
    pass


class WgpuWav2Vec2ConformerSelfAttention(_RelativeAttention, Wav2Vec2ConformerSelfAttention):
    pass


BERT_FAMILY = Family(IMPLEMENTATION, (WgpuWav2Vec2BertSelfAttention,))
CONFORMER_FAMILY = Family(IMPLEMENTATION, (WgpuWav2Vec2ConformerSelfAttention,))
