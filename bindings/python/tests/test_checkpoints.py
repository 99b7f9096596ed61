"""Real checkpoints, before and after `accelerate`. They are downloaded, and kept under HF_HOME."""

import pytest
import torch
import transformers as hf

from support import assert_near
from wgpu_attention.transformers import accelerate

pytestmark = pytest.mark.slow

# Four of these are longer than ModernBERT's window and T5's largest distance.
PARAGRAPH = (
    "The lighthouse stands on a rock two miles from the coast. Its keeper climbed the stairs each "
    "evening to light the lamp, and wrote down the wind and the passing ships until morning. "
)


def load(kind, name, texts):
    batch = hf.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    return kind.from_pretrained(name, attn_implementation="eager"), batch


def test_t5_small_generates_the_same_tokens(tiling):
    prompts = [
        "translate English to German: The house is wonderful.",
        "translate English to French: Where is the nearest railway station?",
        "summarize: " + 4 * PARAGRAPH,
    ]
    model, batch = load(hf.AutoModelForSeq2SeqLM, "google-t5/t5-small", prompts)

    def answers():
        return [model.generate(**batch, max_new_tokens=24, num_beams=n).tolist() for n in (1, 2)]

    expected = answers()
    assert max(map(len, expected[0])) > 10
    accelerate(model)
    assert answers() == expected


@torch.no_grad()
def test_modernbert_base_predicts_the_same_tokens(tiling):
    texts = ["The capital of France is [MASK].", 4 * PARAGRAPH + "Then he went to [MASK]."]
    model, batch = load(hf.AutoModelForMaskedLM, "answerdotai/ModernBERT-base", texts)
    expected = model(**batch).logits
    found = accelerate(model)(**batch).logits
    assert torch.equal(found.argmax(-1), expected.argmax(-1))
    assert_near(found, expected, 2e-4)
