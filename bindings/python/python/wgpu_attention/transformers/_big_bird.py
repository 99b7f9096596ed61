"""BigBird, in blocks or in full. The model swaps the module within when its input is short."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers.models.big_bird.modeling_big_bird import BigBirdAttention

from ..torch import attention
from ._family import Family
from ._heads import attend, join_heads, refuse_weights, split_heads
from ._interface import ADDITIVE_IMPLEMENTATION

# At these lengths the model draws as its paper did, from among the first 1,024 tokens.
_PAPER_LENGTHS = (1024, 3072, 4096)


class WgpuBigBirdAttention(BigBirdAttention):
    def forward(
        self,
        hidden_states: Tensor,
        *,
        attention_mask: Tensor | None = None,
        to_mask: Tensor | None = None,
        output_attentions: bool | None = None,
        **_: Any,
    ) -> tuple[Tensor, None]:
        refuse_weights(output_attentions)
        inner = self.self
        q, k, v = (
            split_heads(project(hidden_states), inner.num_attention_heads)
            for project in (inner.query, inner.key, inner.value)
        )
        if self.attention_type == "original_full":
            dropout = inner.dropout.p if inner.dropout.training else 0.0
            output = attend(q, k, v, attention_mask, dropout=dropout)
        else:
            is_real = None if to_mask is None else to_mask[:, 0, 0].bool()
            output = attention(
                q,
                k,
                v,
                pattern={"type": "blocks", "size": inner.block_size},
                block_mask=_block_counts(inner, q.shape[2]),
                key_mask=is_real,
                query_mask=is_real,
            )
        return self.output(join_heads(output), hidden_states), None


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _block_counts(sparse: Any, tokens: int) -> Tensor:
    """How often the model lists each block of keys, for each head and block of queries."""
    blocks = torch.arange(tokens // sparse.block_size)
    is_global = (blocks == 0) | (blocks == blocks[-1])
    is_listed = ((blocks[:, None] - blocks).abs() <= 1) | is_global[:, None] | is_global
    drawn = torch.from_numpy(_random_blocks(sparse, tokens)).long()
    # Heads that drew alike, as all do outside training, can share a schedule.
    drawn = drawn[:1] if (drawn == drawn[:1]).all() else drawn
    counts = is_listed.int().repeat(len(drawn), 1, 1)
    counts[:, 1:-1].scatter_add_(2, drawn, torch.ones_like(drawn, dtype=counts.dtype))
    return counts


def _random_blocks(sparse: Any, tokens: int) -> NDArray[Any]:
    """The model's own draw, `[heads, blocks but the first and the last, count]`."""
    size, count, heads = sparse.block_size, sparse.num_random_blocks, sparse.num_attention_heads
    # It draws from NumPy's global generator, which its caller may be using too.
    state = np.random.get_state()
    np.random.seed(sparse.seed)
    try:
        if tokens in _PAPER_LENGTHS:
            most = sparse.max_seqlen
            draw = sparse._bigbird_block_rand_mask
            drawn = [draw(most, most, size, size, count, last_idx=1024) for _ in range(heads)]
        else:
            plan = sparse._get_rand_attn_plan(tokens, size, count)
            draw = sparse._bigbird_block_rand_mask_with_head
            drawn = draw(tokens, tokens, size, size, heads, *plan)
    finally:
        np.random.set_state(state)
    return np.stack(drawn)[:, : tokens // size - 2]


FAMILY = Family(ADDITIVE_IMPLEMENTATION, (WgpuBigBirdAttention,), refused_options=("is_decoder",))
