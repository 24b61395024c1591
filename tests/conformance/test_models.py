"""Tiny random models of common kinds are exported, lowered and held against eager."""

import functools

import pytest
import torch
import transformers

import decomp
from tests.conformance.exporting import assert_runs_like, export, loaded

SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}
TEXT = SIZES | {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 8}
IMAGE = SIZES | {"image_size": 16, "patch_size": 8}
SEQ2SEQ = {"vocab_size": 50, "d_model": 16, "pad_token_id": 0, "decoder_start_token_id": 1} | {
    f"{side}_{name}": value
    for side in ("encoder", "decoder")
    for name, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 24}.items()
}


def text(batch=2, length=7):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(3, 50, (batch, length)), "attention_mask": mask}


def translation():
    return text() | {"decoder_input_ids": torch.randint(3, 50, (2, 5))}


def image(size=16):
    return {"pixel_values": torch.randn(2, 3, size, size)}


def speech():
    return {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": text()["input_ids"]}


#: By class, the options of its config and the maker of its inputs.
MODELS = {
    "GPT2LMHeadModel": (TEXT, text),
    "BertModel": (TEXT, text),
    "LlamaForCausalLM": (DECODER | {"tie_word_embeddings": True}, text),
    "T5ForConditionalGeneration": (
        {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2},
        translation,
    ),
    "WhisperForConditionalGeneration": (
        SEQ2SEQ | {"num_mel_bins": 8, "max_source_positions": 10},
        speech,
    ),
    "ViTForImageClassification": (IMAGE, image),
    "ResNetForImageClassification": (
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        image,
    ),
}


def build(name, models=MODELS):
    """A random model and inputs for it."""
    options, inputs = models[name]
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    config = kind.config_class(**options)
    config.use_cache = False
    return kind(config).eval(), inputs()


@functools.cache
def exported(name):
    model, inputs = build(name)
    return model, inputs, export(model, (), inputs)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_lowers_to_the_prims_and_to_the_minimal_set(name):
    model, inputs, program = exported(name)
    graph = loaded(program)
    for target in ("prims", "minimal"):
        lowered = decomp.lower(graph, target)
        assert set(lowered.op_counts()) <= decomp.TARGETS[target]
        assert_runs_like(lowered, model, (), inputs)
