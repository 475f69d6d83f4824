"""Small random models, and what plain transformers computes with them."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import clquant

VOCABULARY = 128
TOKENS = torch.randint(4, VOCABULARY, (20, 32), generator=torch.Generator().manual_seed(0))
OTHER_TOKENS = torch.randint(4, VOCABULARY, (6, 32), generator=torch.Generator().manual_seed(1))

TEXT = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 64,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
EXPERTS = {**TEXT, "num_hidden_layers": 1, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
VISION = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}

ARCHITECTURES = {
    "llama": ("LlamaForCausalLM", {**TEXT, "tie_word_embeddings": True}),
    "gemma2": ("Gemma2ForCausalLM", TEXT),
    "mixtral": ("MixtralForCausalLM", {**EXPERTS, "num_local_experts": 3}),
    "qwen2_moe": ("Qwen2MoeForCausalLM", {**EXPERTS, "num_experts": 4, "shared_expert_intermediate_size": 64}),
    "llama4": ("Llama4ForCausalLM", {**EXPERTS, "num_local_experts": 3, "intermediate_size_mlp": 128}),
    "bert": ("BertModel", TEXT),
    "classifier": ("BertForSequenceClassification", {**TEXT, "num_labels": 3}),
    "vit": ("ViTForImageClassification", {**VISION, "image_size": 16, "patch_size": 4, "initializer_range": 0.08}),
}


def make(architecture, **changes):
    torch.manual_seed(0)
    name, settings = ARCHITECTURES[architecture]
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**{**settings, **changes}))
    for name, parameter in model.named_parameters():
        if ".experts." in name or name.endswith((".bias", ".gate.weight")):
            torch.nn.init.normal_(parameter, std=0.08)
    return model.eval().requires_grad_(False)


def tokenizer():
    """The word wN is the token N. A text starts with the token 1, and a chat's turn with 3."""
    words = {"<pad>": 0, "<s>": 1, "</s>": 2, "<turn>": 3} | {f"w{token}": token for token in range(4, VOCABULARY)}
    core = Tokenizer(models.WordLevel(words, unk_token="</s>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    made = transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", pad_token="<pad>")
    made.chat_template = "{% for turn in messages %}<turn> {{ turn.content }} {% endfor %}"
    return made


def words(tokens):
    return " ".join(f"w{int(token)}" for token in tokens)


def save(model, folder):
    model.save_pretrained(folder)
    if model.main_input_name == "input_ids":
        tokenizer().save_pretrained(folder)
    return folder


def calibrate(model, output, scheme="int4", **options):
    return clquant.quantize_checkpoint(model, output, scheme, **{"calibration": TOKENS, **options})


def load(like, folder):
    return type(like).from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)


def dequantized(like, folder):
    clquant.dequantize_checkpoint(folder, plain := folder.with_name(f"{folder.name}-plain"), dtype="f32", force=True)
    return load(like, plain)


def seen_by(model, names, tokens=TOKENS):
    """Each module's first input and its output, with a row for each token."""
    seen = {}

    def keep(name):
        return lambda _module, inputs, output: seen.update({name: (inputs[0].flatten(0, 1), output.flatten(0, 1))})

    hooks = [model.get_submodule(name).register_forward_hook(keep(name)) for name in names]
    model(tokens)
    for hook in hooks:
        hook.remove()
    return seen


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())
