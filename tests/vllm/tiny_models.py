"""Tiny random models, and what transformers computes with a checkpoint once it is dequantized."""

import torch
import transformers
from engine import PROMPT
from loaders.checkpoint_tools import clquant, relative_error
from safetensors.torch import load_file, save_file

TEXT = {
    "vocab_size": 256,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "initializer_range": 0.05,
}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 64, "tie_word_embeddings": False}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
WHISPER_SIDE = {"layers": 2, "attention_heads": 2, "ffn_dim": 256}
SPEECH = {
    "vocab_size": 256,
    "d_model": 128,
    "max_target_positions": 64,
    "init_std": 0.05,
    **{f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in WHISPER_SIDE.items()},
    **{f"{token}_token_id": 0 for token in ("pad", "bos", "eos")},
    "decoder_start_token_id": PROMPT[0],  # or vLLM would put it before the prompt
}

MODELS = {
    "llama": ("LlamaForCausalLM", DECODER),
    # No width is a multiple of 128, and some are none of 64.
    "narrow_llama": ("LlamaForCausalLM", {**DECODER, "hidden_size": 96, "intermediate_size": 160, "head_dim": 32}),
    "tied_llama": ("LlamaForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", {**DECODER, **EXPERTS}),
    "narrow_qwen3_moe": ("Qwen3MoeForCausalLM", {**DECODER, **EXPERTS, "hidden_size": 192}),
    "qwen2_moe": ("Qwen2MoeForCausalLM", {**DECODER, **EXPERTS, "shared_expert_intermediate_size": 128}),
    "mixtral": ("MixtralForCausalLM", {**DECODER, "num_local_experts": 4, "num_experts_per_tok": 2}),
    "tied_qwen3": ("Qwen3ForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "tied_qwen2": ("Qwen2ForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "tied_gemma3": ("Gemma3ForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "tied_granite": ("GraniteForCausalLM", {**DECODER, "tie_word_embeddings": True}),
    "tied_smollm3": ("SmolLM3ForCausalLM", {**DECODER, "tie_word_embeddings": True, "pad_token_id": 0}),
    "mistral": ("MistralForCausalLM", DECODER),
    "phi3": ("Phi3ForCausalLM", {**DECODER, "pad_token_id": 0}),
    "bert": ("BertModel", TEXT),
    "whisper": ("WhisperForConditionalGeneration", SPEECH),
}


def save(name, folder):
    torch.manual_seed(0)
    kind = getattr(transformers, MODELS[name][0])
    kind(kind.config_class(**MODELS[name][1])).to(torch.bfloat16).save_pretrained(folder)
    if name == "bert":
        transformers.BertTokenizer().save_pretrained(folder)
    if name == "whisper":
        tokenizer = transformers.WhisperTokenizer(vocab={"<|endoftext|>": 0, "a": 1}, merges=[])
        transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer).save_pretrained(folder)
    return folder


def quantize(model, folder, options):
    """Returns the checkpoint, and what the command warned of."""
    done = clquant("quantize", model, "-o", folder / "quantized", "--scheme", *options.split())
    return folder / "quantized", done.stderr


def tensors_of(folder):
    return {name: value for shard in folder.glob("*.safetensors") for name, value in load_file(shard).items()}


def dequantized(checkpoint, kind=transformers.AutoModelForCausalLM):
    plain = checkpoint.with_name("dequantized")
    clquant("dequantize", checkpoint, "-o", plain, "--dtype", "f32")
    return kind.from_pretrained(plain, dtype=torch.float32).eval()


@torch.no_grad()
def logits_before(model, tokens):
    return model(torch.tensor([PROMPT + tokens[:-1]])).logits[0, len(PROMPT) - 1 :]


def assert_generates_alike(run, checkpoint):
    """Returns the error that quantized activations add."""
    expected = logits_before(dequantized(checkpoint), run.tokens)
    assert relative_error(run.logits, expected) < 1e-4
    assert run.tokens == expected.argmax(dim=-1).tolist()
    return relative_error(run.rounded_logits, expected[0])


def activation_table(model_folder, folder):
    """Calibrates on the prompt. Experts that transformers has fused get the ranges of all their layer's tokens."""
    model = transformers.AutoModelForCausalLM.from_pretrained(model_folder, dtype=torch.float32)
    inputs = {}
    for name, module in model.named_modules():
        module.register_forward_pre_hook(lambda _, given, name=name: inputs.update({name: given[0]} if given else {}))
    logits_before(model, [0])
    weights = {name.removesuffix(".weight"): value.float() for name, value in tensors_of(model_folder).items()}
    for name in [name for name in weights if ".experts." in name and name.endswith("down_proj")]:
        expert, x = name.removesuffix("down_proj"), inputs[name.split(".experts.")[0]]
        gate, up = (x @ weights[expert + part].t() for part in ("gate_proj", "up_proj"))
        inputs |= {expert + "gate_proj": x, expert + "up_proj": x, name: torch.nn.functional.silu(gate) * up}
    save_file({name: inputs[name].float().clone() for name in weights if name in inputs}, folder / "sample.safetensors")
    clquant("calibrate", folder / "sample.safetensors", "-o", folder / "table.json")
    return folder / "table.json"
