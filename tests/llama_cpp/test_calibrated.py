"""Calibration, saved importances and `evaluate`, through the Python package."""

import json

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from test_mixes import measure_importances
from tiny_models import clquant as command
from tiny_models import planned_types, quantize, tensors_of, tokenize
from tiny_tokenizers import TEXT

import clquant
from bench.llama_cpp import llama

pytestmark = pytest.mark.filterwarnings("ignore::clquant.QuantizationWarning")
OPTIONS = {"calibration": "self", "samples": 16, "sample_length": 64, "device": "reference"}


@pytest.mark.parametrize(
    "name", ["llama3", *(pytest.param(name, marks=pytest.mark.thorough) for name in ("gpt2", "gemma3", "mixtral"))]
)
def test_calibration_loses_less_than_plain_rounding(name, folder_of, tmp_path):
    folder, exact, plain, calibrated = folder_of(name), *(tmp_path / f"{stem}.gguf" for stem in "abc")
    clquant.quantize_checkpoint(folder, exact, "F32", device="reference")
    clquant.quantize_checkpoint(folder, plain, "Q4_0", pure=True, device="reference")
    report = clquant.quantize_checkpoint(folder, calibrated, "Q4_0", pure=True, **OPTIONS)
    assert all(stage.tokens for stage in report.stages) and {row.stored_type for row in report.tensors} == {
        "Q4_0",
        "F32",
    }
    scores = clquant.evaluate(folder, [exact, plain, calibrated], samples=8, sample_length=64, device="reference")
    losses = [score.kl_divergence for score in scores.quantized]
    assert losses[0] < 1e-6 and losses[2] < 0.95 * losses[1]


@pytest.mark.thorough
@pytest.mark.parametrize(("name", "saved"), [("qwen2", "saved.gguf"), ("qwen3moe", "saved.dat")])
def test_saved_importances_are_llama_imatrixs(name, saved, folder_of, tmp_path):
    source = quantize(folder_of(name), tmp_path / "f32.gguf", "F32")
    theirs = measure_importances(source, tmp_path / "theirs.gguf")
    np.save(tmp_path / "tokens.npy", np.reshape(tokenize(source, TEXT * 3)[:128], (2, 64)))
    options = ["--calibration", tmp_path / "tokens.npy", "--save-imatrix", tmp_path / saved, "--device", "reference"]
    calibrated = quantize(folder_of(name), tmp_path / "m.gguf", "Q8_0", *options)
    assert json.loads(command("check", calibrated, "--json"))["findings"] == []
    llama("quantize", "--imatrix", tmp_path / saved, source, tmp_path / "quantized.gguf", "Q4_0", 1)
    assert planned_types(source, ["Q4_0"], "--imatrix", tmp_path / saved)
    if saved.endswith(".gguf"):
        ours = tensors_of(tmp_path / saved)
        for key, tensor in tensors_of(theirs).items():
            np.testing.assert_allclose(ours[key].data.ravel(), tensor.data.ravel(), rtol=0.1, err_msg=key)


def test_keywords_set_types_and_keys(folder_of, tmp_path):
    keys = {"general.name": "Mine", "llama.rope.freq_base": 2.5, "tokenizer.ggml.add_bos_token": False, "count": 3}
    options = {"tensor_types": {"attn_v": "q8_0"}, "override_kv": keys, "split_max_tensors": 20, "device": "reference"}
    report = clquant.quantize_checkpoint(folder_of("llama3"), tmp_path / "m.gguf", "Q4_1", **options)
    assert report.path == tmp_path / "m-00001-of-00002.gguf"
    assert tensors_of(report.path)["blk.0.attn_v.weight"].tensor_type.name == "Q8_0"
    assert {key: gguf.GGUFReader(report.path).fields[key].contents() for key in keys} == keys


def test_a_model_with_a_tower_is_calibrated_as_its_language_model(folder_of, tmp_path):
    plain, folder = folder_of("gemma3"), tmp_path / "seeing"
    folder.mkdir()
    for name in ("tokenizer.model", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        (folder / name).symlink_to(plain / name)
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    text_config = json.loads((plain / "config.json").read_text())
    config = {"model_type": "gemma3", "text_config": text_config, "vision_config": tower}
    (folder / "config.json").write_text(json.dumps(config))
    tensors = {f"language_model.{name}": values for name, values in load_file(plain / "model.safetensors").items()}
    save_file(
        tensors | {"vision_tower.vision_model.post_layernorm.weight": torch.ones(16)}, folder / "model.safetensors"
    )
    tokens = np.arange(512).reshape(16, 32) % 150 + 10
    for model in (plain, folder):
        clquant.quantize_checkpoint(
            model, tmp_path / f"{model.name}.gguf", "Q8_0", calibration=tokens, device="reference"
        )
    assert (tmp_path / "seeing.gguf").read_bytes() == (tmp_path / f"{plain.name}.gguf").read_bytes()
