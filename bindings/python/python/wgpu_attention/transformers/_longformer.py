"""Longformer: a window, and global tokens whose rows have projections of their own."""

from typing import Any

from torch import Tensor
from transformers.models.longformer.modeling_longformer import LongformerSelfAttention

from ..torch import attention
from ._family import Family
from ._heads import join_heads, refuse_weights, split_heads
from ._interface import ADDITIVE_IMPLEMENTATION


class WgpuLongformerSelfAttention(LongformerSelfAttention):
    def forward(
        self,
        hidden_states: Tensor,
        *,
        is_index_masked: Tensor,
        is_index_global_attn: Tensor,
        is_global_attn: bool,
        output_attentions: bool = False,
        **_: Any,
    ) -> tuple[Tensor]:
        refuse_weights(output_attentions)
        reach, is_real = self.one_sided_attn_window_size, ~is_index_masked
        pattern = [{"type": "window", "left": reach, "right": reach}]
        projections = {"q": self.query, "k": self.key, "v": self.value}
        if is_global_attn:
            pattern.append({"type": "global"})
            projections["q_global"] = self.query_global
            projections["k_global"] = self.key_global
            projections["v_global"] = self.value_global
        heads: dict[str, Any] = {
            name: split_heads(project(hidden_states), self.num_heads)
            for name, project in projections.items()
        }
        output = attention(
            **heads,
            pattern=pattern,
            dropout=self.dropout if self.training else 0.0,
            global_mask=is_index_global_attn if is_global_attn else None,
            key_mask=is_real,
            query_mask=is_real,
        )
        return (join_heads(output),)


FAMILY = Family(ADDITIVE_IMPLEMENTATION, (WgpuLongformerSelfAttention,))
