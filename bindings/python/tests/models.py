"""Small models with random weights, and padded batches for them. All have heads of 8."""

import torch
import transformers as hf

BERT = {
    "vocab_size": 50,
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 24,
}
SPEECH = BERT | {"layerdrop": 0.0, "apply_spec_augment": False, "conv_depthwise_kernel_size": 5}


def build(kind, **fields):
    """In training mode, with no dropout, and with weights that give far from even attention."""
    torch.manual_seed(0)
    config = kind.config_class(**fields, attn_implementation="eager")
    for name in config.to_dict():
        if "dropout" in name and name not in fields:
            setattr(config, name, 0.0)
    model = kind(config)
    for name, parameter in model.named_parameters():
        if "norm" not in name.lower():
            torch.nn.init.normal_(parameter, std=0.25)
    return model.train()


def padding(tokens):
    """One item is full, one is padded at its end, and one at its start and within."""
    mask = torch.ones(3, tokens, dtype=torch.long)
    mask[1, tokens // 2 :] = mask[2, :3] = mask[2, 7] = 0
    return mask


def text(tokens):
    return {"input_ids": torch.randint(5, 50, (3, tokens)), "attention_mask": padding(tokens)}


def t5(**fields):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2, "num_layers": 2}
    buckets = {"relative_attention_num_buckets": 16, "relative_attention_max_distance": 20}
    kind = hf.T5ForConditionalGeneration
    model = build(kind, vocab_size=50, decoder_start_token_id=0, **sizes, **buckets, **fields)
    targets = {f"decoder_{name}": tensor for name, tensor in text(26).items()}
    targets["decoder_attention_mask"][2, :3] = 1
    return model, text(45) | targets


def longformer(has_globals=True, **fields):
    model = build(hf.LongformerModel, **BERT, attention_window=[8, 16], **fields)
    marks = torch.zeros(3, 45, dtype=torch.long)
    marks[0, [0, 20, 21]] = marks[1, [5, 40]] = 1
    return model, text(45) | ({"global_attention_mask": marks} if has_globals else {})


def big_bird(tokens=90, block_size=8, **fields):
    model = build(hf.BigBirdModel, **BERT, block_size=block_size, num_random_blocks=2, **fields)
    return model, text(tokens)


def deberta(**fields):
    v3 = {
        "relative_attention": True,
        "position_buckets": 8,
        "max_relative_positions": 32,
        "pos_att_type": ["p2c", "c2p"],
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "position_biased_input": False,
    }
    return build(hf.DebertaV2Model, **BERT, **(v3 | fields)), text(45)


def modernbert(**fields):
    ids = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "cls", "sep")}
    return build(hf.ModernBertModel, **BERT, **ids, local_attention=8, **fields), text(45)


def wav2vec2_bert(**fields):
    reach = {"left_max_position_embeddings": 9, "right_max_position_embeddings": 3}
    sizes = {"feature_projection_input_dim": 10, "output_hidden_size": 16}
    model = build(hf.Wav2Vec2BertModel, **SPEECH, **reach, **sizes, **fields)
    return model, {"input_features": torch.randn(3, 45, 10), "attention_mask": padding(45)}


def wav2vec2_conformer(**fields):
    features = {"conv_dim": (8, 8), "conv_kernel": (4, 2), "conv_stride": (2, 2)}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    model = build(hf.Wav2Vec2ConformerModel, **SPEECH, **features, **positions, **fields)
    return model, {"input_values": torch.randn(3, 180), "attention_mask": padding(180)}


FAMILIES = [t5, longformer, big_bird, deberta, modernbert, wav2vec2_bert, wav2vec2_conformer]
