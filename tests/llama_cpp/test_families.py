"""Each family's file, beside transformers and llama.cpp's converter."""

import json
import sys

import gguf
import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from tiny_models import FAMILIES, SETTINGS, chat_tokens, clquant, last_logits, quantize, tensors_of, tokenize
from tiny_tokenizers import TEXT, UNSEEN
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.compare_gguf_quality import MODELS as REAL_MODELS
from bench.llama_cpp import CONVERTER, llama, output_of

PROMPT = "The quick brown fox doesn't jump over 1234567 lazy zebras, and we'll see why: none of them is awake."
SPECIAL = "<|start|>user: a<think>b </s> c<|end|><|start|> d"


def expected_logits(folder, tokens):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.no_grad():
        return model(torch.tensor(tokens, dtype=torch.long)[None]).logits[0, -1].numpy()


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_llama_cpp_gives_the_logits_of_transformers(name, folder_of, tmp_path):
    tokens, logits = last_logits(quantize(folder_of(name), tmp_path / "m.gguf", "F32"), PROMPT)
    assert len(tokens) > 40
    # llama.cpp takes GELU from a table of f16 values.
    assert relative_error(logits, expected_logits(folder_of(name), tokens)) < (3e-3 if name[0] == "g" else 1e-4)


@pytest.mark.parametrize("name", ["llama3", pytest.param("eight-experts", marks=pytest.mark.thorough)])
def test_llama_cpp_runs_a_mix_for_a_size(name, folder_of, tmp_path):
    clquant("quantize", folder_of(name), "-o", tmp_path / "m.gguf", "--size", "6bpw", "--device", "reference")
    assert len({tensor.tensor_type for tensor in tensors_of(tmp_path / "m.gguf").values()}) > 2
    clquant("dequantize", tmp_path / "m.gguf", "-o", tmp_path / "back", "--device", "reference")
    tokens, logits = last_logits(tmp_path / "m.gguf", PROMPT)
    expected = expected_logits(tmp_path / "back", tokens)
    # llama.cpp rounds the activations to 8 bits, which can also send a token to other experts.
    assert relative_error(logits, expected) < (0.5 if "experts" in name else 0.06)
    llama("quantize", "--allow-requantize", tmp_path / "m.gguf", tmp_path / "floats.gguf", "F32", 1)
    assert relative_error(last_logits(tmp_path / "floats.gguf", PROMPT)[1], expected) < 1e-4


@pytest.mark.parametrize("name", [*FAMILIES, "slow-tokenizer"])
def test_llama_cpp_tokenizes_as_transformers_does(name, folder_of, tmp_path):
    path, text = quantize(folder_of(name), tmp_path / "m.gguf", "F16"), TEXT + UNSEEN + SPECIAL
    if name == "mistral":  # llama.cpp's tekken splitter parts a combining mark from its letter
        text = text.replace("नमस्ते", "")
    assert tokenize(path, text) == AutoTokenizer.from_pretrained(folder_of(name))(text)["input_ids"]


@pytest.mark.parametrize("name", ["qwen2", "gpt2"])
def test_llama_cpp_applies_the_chat_template(name, folder_of, tmp_path):
    expected = AutoTokenizer.from_pretrained(folder_of(name)).apply_chat_template([{"role": "user", "content": "Hi"}])
    assert chat_tokens(quantize(folder_of(name), tmp_path / "m.gguf", "F16"), "Hi") == expected


@pytest.mark.parametrize("name", FAMILIES)
def test_dequantizing_gives_back_the_model(name, folder_of, tmp_path):
    clquant("dequantize", quantize(folder_of(name), tmp_path / "m.gguf", "F32"), "-o", tmp_path / "back")
    tokens = range(3, 200, 3)
    assert relative_error(expected_logits(tmp_path / "back", tokens), expected_logits(folder_of(name), tokens)) < 1e-5


def test_a_tower_is_left_out(folder_of, tmp_path):
    """Gemma 3's larger models hold the language model inside another, whose config omits the defaults."""
    plain, folder = folder_of("gemma3"), tmp_path / "seeing"
    folder.mkdir()
    for name in ("tokenizer.model", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        (folder / name).symlink_to(plain / name)
    text_config = json.loads((plain / "config.json").read_text())
    del text_config["layer_types"], text_config["rms_norm_eps"]
    (folder / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text_config}))
    tensors = {f"language_model.{name}": values for name, values in load_file(plain / "model.safetensors").items()}
    tensors |= {"vision_tower.vision_model.post_layernorm.weight": torch.ones(8)}
    save_file(tensors, folder / "model.safetensors")
    files = [quantize(model, tmp_path / f"{model.name}.gguf", "F32") for model in (plain, folder)]
    assert files[0].read_bytes() == files[1].read_bytes()


# The converter knows a byte-level splitter only by the tokens of published models.
CONVERT_ALL = """
import runpy, sys
converter, *folders = sys.argv[1:]
sys.path.insert(0, converter.rsplit("/", 1)[0])
import conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "default"
for folder in folders:
    sys.argv = [converter, folder, "--outfile", folder + ".gguf", "--outtype", "f32"]
    runpy.run_path(converter, run_name="__main__")
"""


@pytest.mark.thorough
def test_the_tensors_and_keys_are_the_converters(folder_of, tmp_path):
    output_of(sys.executable, "-c", CONVERT_ALL, CONVERTER, *map(folder_of, FAMILIES))
    for name in FAMILIES:
        paths = quantize(folder_of(name), tmp_path / f"{name}.gguf", "F32"), f"{folder_of(name)}.gguf"
        ours, theirs = map(tensors_of, paths)
        assert ours.keys() == theirs.keys()
        for key, tensor in ours.items():
            assert tensor.tensor_type == theirs[key].tensor_type and tensor.data.shape == theirs[key].data.shape
            np.testing.assert_allclose(tensor.data, theirs[key].data, rtol=1e-5 * (key == "rope_freqs.weight"))
        our_keys, their_keys = (gguf.GGUFReader(path).fields for path in paths)
        architecture = their_keys["general.architecture"].contents()
        if name == "mixtral":  # without a tokenizer.model, the converter does not fill the gaps
            del their_keys["tokenizer.ggml.tokens"]
        for key in their_keys:
            if key.startswith(architecture) or key.endswith((".tokens", ".merges", ".chat_template", "os_token_id")):
                assert (our_keys[key].types, our_keys[key].contents()) == (
                    their_keys[key].types,
                    their_keys[key].contents(),
                ), (name, key)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "prompt", "answer"),
    [("SmolLM2", "The capital of France is", "Paris"), ("GPT-2", "Monday, Tuesday, Wednesday,", "Thursday")],
)
def test_a_real_model_tokenizes_and_generates(name, prompt, answer, tmp_path):
    folder = snapshot_download(REAL_MODELS[name], allow_patterns=["*.json", "*.txt", "model.safetensors"])
    path, tokenizer = quantize(folder, tmp_path / "m.gguf", "Q4_K_M"), AutoTokenizer.from_pretrained(folder)
    text = TEXT + UNSEEN + "<|im_start|>user\n<|endoftext|> a"
    assert tokenize(path, text) == tokenizer(text)["input_ids"]
    assert answer in llama("completion", "-m", path, "-p", prompt, "-n", 3, "--temp", 0, "-no-cnv", *SETTINGS)
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": "Hi there"}]
        assert chat_tokens(path, "Hi there") == tokenizer.apply_chat_template(messages, add_generation_prompt=True)
