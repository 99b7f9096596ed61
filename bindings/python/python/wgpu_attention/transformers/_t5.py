"""T5. Its layers hand on the table of buckets, where they would hand on a bias for each pair."""

from typing import Any

import torch
from torch import Tensor
from transformers.models.t5.modeling_t5 import T5Attention

from ._family import Family
from ._interface import IMPLEMENTATION


class WgpuT5Attention(T5Attention):
    def forward(
        self,
        hidden_states: Tensor,
        mask: Tensor | None = None,
        key_value_states: Tensor | None = None,
        position_bias: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        is_ours = self.config._attn_implementation == IMPLEMENTATION
        if is_ours and (position_bias is None or position_bias.ndim <= 2):
            if position_bias is None:
                position_bias = self._table(hidden_states)
            kwargs["wgpu_settings"] = self._settings(position_bias, kwargs)
        return super().forward(hidden_states, mask, key_value_states, position_bias, **kwargs)

    def _table(self, hidden_states: Tensor) -> Tensor:
        """`[buckets, heads]`. Cross-attention gets an empty one, since None would become zeros."""
        if not self.has_relative_attention_bias:
            return hidden_states.new_empty(0)
        buckets = torch.arange(self.relative_attention_num_buckets, device=hidden_states.device)
        table: Tensor = self.relative_attention_bias(buckets)
        return table

    def _settings(self, table: Tensor, arguments: dict[str, Any]) -> dict[str, Any]:
        if table.ndim < 2:
            return {}
        position = {
            "type": "t5",
            "bidirectional": not self.is_decoder,
            "max_distance": self.relative_attention_max_distance,
        }
        # transformers has had both names.
        cache = arguments.get("cache", arguments.get("past_key_values"))
        earlier = 0 if cache is None else int(cache.get_seq_length(self.layer_idx))
        return {"position": position, "t5_table": table, "query_offset": earlier}


FAMILY = Family(IMPLEMENTATION, (WgpuT5Attention,))
