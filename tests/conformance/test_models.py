"""Tiny random models of common kinds are exported, lowered and held against eager."""

import functools

import pytest
import torch
import transformers

import decomp
import refs
from examples import onnx_backend
from tests.conformance.exporting import (
    arrays,
    assert_matches,
    assert_runs_like,
    export,
    loaded,
    minimal,
    ops_of,
)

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
        SEQ2SEQ
        | {"num_mel_bins": 8, "max_source_positions": 10, "bos_token_id": 1, "eos_token_id": 2},
        speech,
    ),
    "ViTForImageClassification": (IMAGE, image),
    "ResNetForImageClassification": (
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
        image,
    ),
}

#: Other kinds, which are lowered only once.
FURTHER = {
    "RobertaForMaskedLM": (TEXT, text),
    "DistilBertModel": (TEXT | {"hidden_dim": 24}, text),
    "MPNetModel": (TEXT, text),
    "AlbertModel": (TEXT, text),
    "DebertaV2Model": (
        TEXT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 4},
        text,
    ),
    "ModernBertModel": (TEXT | {"num_hidden_layers": 2, "local_attention": 4}, text),
    "Qwen2ForCausalLM": (DECODER, text),
    "Gemma2ForCausalLM": (DECODER | {"sliding_window": 4}, text),
    "MistralForCausalLM": (DECODER | {"sliding_window": 4}, text),
    "GPTNeoXForCausalLM": (TEXT, text),
    "OPTForCausalLM": (TEXT | {"ffn_dim": 24}, text),
    "BloomForCausalLM": (TEXT, text),
    "MambaForCausalLM": (TEXT, text),
    "BartForConditionalGeneration": (SEQ2SEQ, text),
    "CLIPModel": ({"text_config": TEXT, "vision_config": IMAGE}, lambda: text() | image()),
    "ConvNextModel": ({"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}, image),
    "MobileNetV2Model": ({"depth_multiplier": 0.25, "initializer_range": 0.3}, image),
    "SwinModel": (
        {"image_size": 16, "patch_size": 2, "embed_dim": 8, "window_size": 2}
        | {"depths": [2, 1], "num_heads": [2, 2]},
        image,
    ),
    "Dinov2Model": (IMAGE, lambda: image(24)),
    "SegformerForSemanticSegmentation": (
        {"num_encoder_blocks": 2, "depths": [1, 1], "hidden_sizes": [8, 16]},
        lambda: image(32),
    ),
    "DetrForObjectDetection": (
        SEQ2SEQ
        | {
            "num_queries": 3,
            "backbone_config": transformers.ResNetConfig(
                **MODELS["ResNetForImageClassification"][0]
            ),
        },
        image,
    ),
    "Wav2Vec2ForCTC": (
        TEXT
        | {"conv_dim": [8, 8], "conv_stride": [5, 2], "conv_kernel": [10, 3]}
        | {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
        lambda: {"input_values": torch.randn(2, 100)},
    ),
}

MIXTURE = DECODER | {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
#: Mixtures of experts, each with its default experts. Llama 4 rotates by complex numbers too.
MIXTURES = {
    "MixtralForCausalLM": (DECODER, text),
    "Qwen3MoeForCausalLM": (MIXTURE | {"num_experts": 4}, text),
    "GptOssForCausalLM": (MIXTURE | {"num_local_experts": 4, "sliding_window": 4}, text),
    "DeepseekV3ForCausalLM": (
        MIXTURE
        | {"n_routed_experts": 4, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 0}
        | {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4}
        | {"v_head_dim": 8, "num_key_value_heads": 2, "head_dim": 4},
        text,
    ),
    "Llama4ForCausalLM": (DECODER | {"num_local_experts": 4, "intermediate_size_mlp": 16}, text),
}


def build(name):
    """A random model and inputs for it."""
    options, inputs = (MODELS | FURTHER | MIXTURES)[name]
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    config = kind.config_class(**options)
    config.use_cache = False
    return kind(config).eval(), inputs()


@functools.cache
def exported(name, dynamic=False):
    """A random model, inputs for it, and its graph by way of a file."""
    model, inputs = build(name)
    shapes = dict.fromkeys(inputs, dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC))
    options = {"dynamic_shapes": shapes} if dynamic else {}
    return model, inputs, loaded(export(model, (), inputs, **options))


def assert_runs_on_onnxruntime(graph, model, *calls):
    run = onnx_backend.compiled(graph)
    for inputs in calls:
        with torch.no_grad():
            assert_matches(list(map(refs.tensor, run(*arrays(inputs).values()))), model(**inputs))


def assert_survives_saving(graph, inputs, folder):
    graph.save(folder / "model.safetensors")
    results = (f(**arrays(inputs)) for f in (graph, decomp.load(folder / "model.safetensors")))
    for ours, again in zip(*results, strict=True):
        assert ours.numpy().tobytes() == again.numpy().tobytes()


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_handed_over(name, tmp_path):
    model, inputs, graph = exported(name)
    assert_runs_on_onnxruntime(graph, model, inputs)
    for saved in graph, decomp.lower(graph):
        assert_survives_saving(saved, inputs, tmp_path)
        weights = {key for key in saved.constants if key in model.state_dict()}
        assert len(weights) >= len(list(model.parameters())) - 1


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_lowers_to_the_prims_and_to_the_minimal_set(name):
    model, inputs, graph = exported(name)
    for target in ("prims", "minimal"):
        lowered = decomp.lower(graph, target)
        assert set(lowered.op_counts()) <= decomp.TARGETS[target]
        assert_runs_like(lowered, model, (), inputs)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_as_core_aten_alone(name):
    model, inputs, graph = exported(name)
    module = decomp.lower(graph, "core_aten").to_fx()
    assert all(torch.Tag.core in op.tags for op in ops_of(module))
    assert_matches(module(**inputs), model(**inputs))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_matches_eager_through_torch_compile(name):
    (model, inputs), graphs = build(name), []
    torch._dynamo.reset()
    backend = decomp.torch_backend("core_aten", lambda graph: graphs.append(graph) or graph)
    with torch.no_grad():
        got = torch.compile(model, backend=backend, fullgraph=True)(**inputs)
        assert_matches(list(got.values()), model(**inputs))
    assert len(graphs) == 1


@pytest.mark.parametrize("name", FURTHER)
def test_a_further_kind_lowers_to_the_minimal_set(name):
    model, inputs = build(name)
    graph = decomp.from_exported(export(model, (), inputs))
    assert_runs_like(minimal(graph), model, (), inputs)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "float32") for name in MIXTURES), ("MixtralForCausalLM", "bfloat16")],
)
def test_a_saved_mixture_of_experts_lowers_to_the_minimal_set_whatever_its_routing(name, dtype):
    model, inputs = build(name)
    lowered = minimal(loaded(export(model.to(getattr(torch, dtype)), (), inputs)))
    for call in (inputs, text()):
        assert_runs_like(lowered, model, (), call, 1e-4 if dtype == "float32" else 0.02)


def test_a_mixture_of_experts_lowers_once_for_every_batch_and_length():
    model, _, graph = exported("MixtralForCausalLM", dynamic=True)
    lowered = minimal(graph)
    for inputs in (text(3, 20), text(1, 1)):
        assert_runs_like(lowered, model, (), inputs)


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "ResNetForImageClassification"])
def test_a_model_in_core_aten_lowers(name):
    model, inputs = build(name)
    graph = decomp.from_exported(export(model, (), inputs, decomposed=True))
    assert_runs_like(decomp.lower(graph), model, (), inputs)


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "BertModel", "LlamaForCausalLM"])
def test_one_lowering_serves_every_batch_and_length(name, tmp_path):
    model, _, graph = exported(name, dynamic=True)
    lowered, calls = decomp.lower(graph), [text(3, 20), text(1, 4), text(2, 1)]
    for inputs in calls:
        assert_runs_like(lowered, model, (), inputs)
    assert_survives_saving(lowered, calls[0], tmp_path)
    assert_runs_on_onnxruntime(graph, model, *calls)


@pytest.mark.parametrize("name", ["MixtralForCausalLM", "ViTForImageClassification"])
def test_a_bfloat16_model_lowers_to_a_unit_with_no_float32_products_and_no_int64(name):
    model, inputs = build(name)
    inputs = {key: x.bfloat16() if x.is_floating_point() else x for key, x in inputs.items()}
    graph = decomp.from_exported(export(model.bfloat16(), (), inputs))
    unit = dict.fromkeys(decomp.TARGETS["minimal"], (bool, "int32", "float32", refs.bfloat16))
    unit["prims.matmul"] = refs.bfloat16
    lowered = decomp.lower(graph, unit, inference=True, index_dtype=refs.int32)
    arrays = {key: refs.from_dlpack(x) for key, x in inputs.items()}
    got, expected = (
        lowered(**arrays).logits.float().numpy(),
        model(**inputs).logits.detach().float(),
    )
    assert abs(got - expected.numpy()).max() < 0.02 * expected.abs().max()
    assert decomp.first_divergence(graph, lowered=lowered, **arrays) is None


def test_a_lowered_model_keeps_each_parameter_under_its_name_even_a_single_number():
    model, inputs = build("CLIPModel")
    constants = decomp.lower(decomp.from_exported(export(model, (), inputs))).constants
    for name, parameter in model.named_parameters():
        assert (constants[name] == parameter.detach().numpy()).all()
