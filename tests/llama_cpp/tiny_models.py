"""A small random model of each family, and the commands that the tests run on them."""

import json
import re

import gguf
import numpy as np
import tiny_tokenizers
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from bench.llama_cpp import llama
from bench.processes import COMMAND, run

_USUAL = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
_USUAL |= {"num_key_value_heads": 2, "max_position_embeddings": 256, "rope_theta": 500.0}
_LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 16, "num_hidden_layers": 7}
_GEMMA |= {"rope_local_base_freq": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
_WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 8}

# The model type, the kind of tokenizer, and what the config changes.
MODELS = {
    "llama": ("llama", "sentencepiece", {"attention_bias": True, "mlp_bias": True}),
    "llama3": (
        "llama",
        "llama-bpe",
        {"tie_word_embeddings": True, "rope_theta": 5e5, "rope_scaling": {"rope_type": "llama3", **_LLAMA3}},
    ),
    "mistral": ("mistral", "tekken", {"head_dim": 32, "sliding_window": None}),
    "mixtral": ("mixtral", "byte-fallback", {"num_local_experts": 11, "intermediate_size": 80}),
    "qwen2": ("qwen2", "qwen2", {"rope_scaling": _YARN}),
    "qwen3": ("qwen3", "smaug-bpe", {"head_dim": 32, "tie_word_embeddings": True}),
    "qwen3moe": (
        "qwen3_moe",
        "smollm",
        {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True},
    ),
    "gemma3": ("gemma3_text", "gemma", _GEMMA),
    "gpt2": ("gpt2", "gpt-2", {}),
}
FAMILIES = list(MODELS)
MODELS |= {
    "slow-tokenizer": ("llama", "sentencepiece-alone", {}),
    "deep": ("llama", "gpt-2", {**_WIDE, "num_hidden_layers": 17}),
    "uneven": ("qwen2", "gpt-2", {**_WIDE, "hidden_size": 288, "num_hidden_layers": 9, "num_key_value_heads": 4}),
    "eight-experts": ("mixtral", "gpt-2", {**_WIDE, "num_local_experts": 8, "tie_word_embeddings": True}),
    "wide": ("llama", "gpt-2", _WIDE),
}


def save(name, folder):
    """The weights are large and no norm is plain, so that any mistake changes the logits."""
    model_type, tokenizer_kind, changes = MODELS[name]
    tokenizer = tiny_tokenizers.save(tokenizer_kind, folder)
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 256, "n_ctx": 256} if name == "gpt2" else _USUAL
    tokens = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(model_type, vocab_size=512, **tokens, **{**sizes, **changes})
    )
    with torch.no_grad():
        for parameter_name, values in model.named_parameters():
            is_gain = values.ndim == 1 and parameter_name.endswith("weight") and model_type != "gemma3_text"
            values.normal_(float(is_gain), 0.3 if values.ndim == 1 else 1.2 * values.shape[-1] ** -0.5)
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder


def clquant(*arguments):
    return run(COMMAND, *arguments).output


def quantize(model, output, mix, *options):
    """Floats need no kernel, and the reference starts sooner."""
    device = ["--device", "reference"] if mix in ("F32", "F16", "BF16", "COPY") else []
    clquant("quantize", model, "-o", output, "--scheme", mix, *device, *options)
    return output


def planned_types(model, mixes, *options):
    """For each mix, the type of each tensor."""
    report = json.loads(clquant("quantize", model, "--scheme", ",".join(mixes), "--dry-run", "--json", *options))
    return [{row["stored_name"]: row["stored_type"] for row in output["tensors"]} for output in report["outputs"]]


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def decoded(tensor):
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type)


SETTINGS = ("-t", 1, "-c", 256, "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--no-warmup", "-fit", "off")


def last_logits(path, text):
    """The tokens that llama.cpp makes of the text, and its logits after the last."""
    llama("debug", "-m", path, "-p", text, "--save-logits", "--logits-output-dir", path.parent, *SETTINGS)
    start = f"{path.parent}/llamacpp-{path.stem}"
    return np.fromfile(f"{start}-tokens.bin", np.int32), np.fromfile(f"{start}.bin", np.float32)


def tokenize(path, text):
    path.with_suffix(".txt").write_bytes(text.encode())
    printed = llama("tokenize", "-m", path, "-f", path.with_suffix(".txt"), "--ids", "--no-escape", "--log-disable")
    return json.loads(re.search(r"\[[\d, ]*\]", printed)[0])


def chat_tokens(path, message):
    printed = llama("completion", "-m", path, "--jinja", "-st", "-p", message, "-n", 1, "--verbose-prompt", *SETTINGS)
    return [int(number) for number in re.findall(r" (\d+) -> '", printed)]
