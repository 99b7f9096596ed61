"""DeBERTa v2 and v3."""

from typing import Any

from torch import Tensor
from transformers.models.deberta_v2.modeling_deberta_v2 import (
    DebertaV2Encoder,
    DisentangledSelfAttention,
)

from ._family import Family
from ._heads import attend, join_heads, refuse_weights, split_heads


class WgpuDebertaV2Encoder(DebertaV2Encoder):
    """It makes neither a mask nor a distance for each pair."""

    def get_attention_mask(self, attention_mask: Tensor) -> Tensor:
        return (attention_mask[:, None] if attention_mask.ndim == 3 else attention_mask).bool()

    def get_rel_pos(
        self, hidden_states: Tensor, query_states: Any = None, relative_pos: Any = None
    ) -> Any:
        return relative_pos


class WgpuDisentangledSelfAttention(DisentangledSelfAttention):
    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: Tensor,
        output_attentions: bool = False,
        query_states: Tensor | None = None,
        relative_pos: Tensor | None = None,
        rel_embeddings: Tensor | None = None,
    ) -> tuple[Tensor, None]:
        refuse_weights(output_attentions)
        if relative_pos is not None:
            raise ValueError("relative_pos: an accelerated model takes no distances of your own")
        query_states = hidden_states if query_states is None else query_states
        if query_states.shape != hidden_states.shape:
            raise ValueError("query_states: an accelerated model needs one query for each key")
        heads = self.num_attention_heads
        terms = [term for term in ("c2p", "p2c") if term in self.pos_att_type]
        has_positions = self.relative_attention and terms
        output = attend(
            split_heads(self.query_proj(query_states), heads),
            split_heads(self.key_proj(hidden_states), heads),
            split_heads(self.value_proj(hidden_states), heads),
            attention_mask,
            query_mask=attention_mask if attention_mask.ndim == 2 else None,
            scale=(self.attention_head_size * (1 + len(terms))) ** -0.5,
            dropout=self.dropout.p if self.dropout.training else 0.0,
            **(self._position_settings(rel_embeddings, terms) if has_positions else {}),
        )
        return join_heads(output), None

    def _position_settings(self, embeddings: Tensor | None, terms: list[str]) -> dict[str, Any]:
        vectors = self.pos_dropout(embeddings)[: 2 * self.pos_ebd_size]
        prefix = "" if self.share_att_key else "pos_"

        def table(term: str, projection: str) -> Tensor:
            if term in terms:
                projected = getattr(self, prefix + projection)(vectors)
            else:
                projected = vectors.new_zeros(len(vectors), self.all_head_size)
            return split_heads(projected, self.num_attention_heads)

        max_distance = self.max_relative_positions if self.position_buckets > 0 else None
        return {
            "position": {"type": "deberta", "max_distance": max_distance},
            "deberta_keys": table("c2p", "key_proj"),
            "deberta_queries": table("p2c", "query_proj"),
        }


FAMILY = Family(None, (WgpuDebertaV2Encoder, WgpuDisentangledSelfAttention))
