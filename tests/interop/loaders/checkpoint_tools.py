"""Tiny models of real architectures, and the steps of a round trip through clquant and transformers."""

import json
import subprocess

import torch
import transformers

from clquant import _native

IS_NEWEST = int(transformers.__version__.split(".")[0]) >= 5
DEVICE_OPTION = []
TOKENS = torch.randint(3, 120, (2, 24), generator=torch.Generator().manual_seed(0))

TEXT = {
    "vocab_size": 128,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 64,
}
# Every token goes to every expert, so that a rounding difference cannot change the routing.
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
VISION = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
SPECIAL_TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
WHISPER = {"vocab_size": 128, "d_model": 64, "max_source_positions": 8, "begin_suppress_tokens": None} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 96}.items()
}
DEEPSEEK = {"n_routed_experts": 2, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1, "num_key_value_heads": 4}

ARCHITECTURES = {
    "llama": ("LlamaForCausalLM", {**TEXT, "tie_word_embeddings": True}),
    "mixtral": ("MixtralForCausalLM", {**TEXT, "num_local_experts": 2, "num_experts_per_tok": 2}),
    "phimoe": ("PhimoeForCausalLM", {**TEXT, "num_local_experts": 2, "num_experts_per_tok": 2}),
    "falcon": ("FalconForCausalLM", {key: value for key, value in TEXT.items() if key != "head_dim"}),
    "qwen2_moe": ("Qwen2MoeForCausalLM", {**TEXT, **EXPERTS, "num_experts": 2, "shared_expert_intermediate_size": 128}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", {**TEXT, **EXPERTS, "num_experts": 2}),
    "llama4": (
        "Llama4ForCausalLM",
        {**TEXT, "num_local_experts": 2, "num_experts_per_tok": 2, "intermediate_size_mlp": 128},
    ),
    "bert": ("BertForMaskedLM", TEXT),
    "t5": (
        "T5ForConditionalGeneration",
        {"vocab_size": 128, "d_model": 64, "d_kv": 32, "d_ff": 96, "num_layers": 1, "num_heads": 2, **SPECIAL_TOKENS},
    ),
    "whisper": ("WhisperForConditionalGeneration", {**WHISPER, **SPECIAL_TOKENS}),
    "deepseek_v3": ("DeepseekV3ForCausalLM", {**TEXT, **EXPERTS, **DEEPSEEK}),
    "llava": (
        "LlavaForConditionalGeneration",
        {
            "text_config": {**TEXT, "model_type": "llama"},
            "vision_config": {**VISION, "model_type": "clip_vision_model", "image_size": 16, "patch_size": 8},
            "image_token_index": 1,
        },
    ),
}


def model_class(architecture):
    return getattr(transformers, ARCHITECTURES[architecture][0])


def save_model(architecture, folder):
    torch.manual_seed(0)
    kind = model_class(architecture)
    model = kind(kind.config_class(**ARCHITECTURES[architecture][1]))
    for name, parameter in model.named_parameters():
        if ".experts." in name:  # as large as the other layers, which some architectures' initializers forget
            torch.nn.init.normal_(parameter, std=0.02)
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="1MB")
    return folder


def clquant(*arguments):
    command = [_native.DIRECTORY / "clquant", *map(str, arguments), *DEVICE_OPTION]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def quantize(model, output, *options):
    """Returns the report."""
    return json.loads(clquant("quantize", model, "-o", output, "--json", "--scheme", *options).stdout)["outputs"][0]


def dequantize(model, output):
    clquant("dequantize", model, "-o", output)
    return output


def load(architecture, folder, **options):
    """Fails if the loader had to make up a weight, or had no use for one."""
    kind = model_class(architecture)
    model, info = kind.from_pretrained(folder, dtype=torch.bfloat16, output_loading_info=True, **options)
    assert not any(info.values()), info
    return model.eval()


def logits(model, **inputs):
    with torch.no_grad():
        return model(**{"input_ids": TOKENS, **inputs}).logits.float()


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())
