"""Quantized token embeddings, and floats in another type."""

import contextlib

import pytest
import torch
from checkpoint_tools import IS_NEWEST, TOKENS, load, logits, quantize, relative_error
from huggingface_hub import snapshot_download
from test_checkpoints import check_round_trip
from transformers import AutoModel, AutoTokenizer

from clquant import check_checkpoint

pytestmark = pytest.mark.usefixtures("on_the_reference")

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat sat on the mat.",
    "How do I reset my password?",
    "The central bank left interest rates unchanged on Thursday.",
    "Photosynthesis turns light, water and carbon dioxide into sugar and oxygen.",
    "Preheat the oven to 180 degrees, and butter a shallow dish.",
    "cheap flights from Oslo to Lisbon in March",
    "She had never seen the sea, and did not expect it to be so loud.",
    "The function returns a null pointer if the allocation fails.",
    "Either party may end this agreement with thirty days' written notice.",
    "thanks!",
]


def quantized_names(report):
    return {tensor["name"] for tensor in report["tensors"] if tensor["scheme"]}


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", "int4 --embeddings int4"),
        ("mixtral", "int4 --embeddings int4"),
        ("mixtral", "mxfp4 --embeddings int8"),
    ],
)
def test_loads_with_the_dequantized_logits(original, tmp_path, architecture, options):
    report, plain = check_round_trip(architecture, original(architecture), tmp_path, *options.split())
    assert "model.embed_tokens.weight" in quantized_names(report)
    assert ("lm_head.weight" in quantized_names(report)) == (architecture == "llama")
    assert relative_error(plain, logits(load(architecture, original(architecture)))) < 0.4
    assert load(architecture, tmp_path / "quantized").generate(TOKENS[:1], max_new_tokens=1).shape == (1, 25)


def test_only_transformers_4_takes_them_packed_beside_another_scheme(original, tmp_path):
    options = ["int4", "--asymmetric", "--embeddings", "int4", "--layer-scheme", "lm_head=int8"]
    with pytest.raises(AttributeError, match="'weight'") if IS_NEWEST else contextlib.nullcontext():
        check_round_trip("llama", original("llama"), tmp_path, *options)
    assert check_checkpoint(tmp_path / "quantized", loaders="transformers-4").loads
    assert not check_checkpoint(tmp_path / "quantized", loaders="transformers-5").loads


def test_a_small_encoder_goes_under_20_mib(tmp_path):
    snapshot_download(ENCODER, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["onnx/*"])
    # The older environment's compressed-tensors has no 6-bit codes.
    options = "int6 --embeddings int6" if IS_NEWEST else "int8 --embeddings int4 --group-size 32"
    quantize(ENCODER, tmp_path / "out", *options.split(), "--dtype", "f16")
    assert sum(path.stat().st_size for path in (tmp_path / "out").rglob("*")) < 20 * 2**20
    tokens = AutoTokenizer.from_pretrained(tmp_path / "out")(SENTENCES, padding=True, return_tensors="pt")
    models = AutoModel.from_pretrained(ENCODER, dtype=torch.float32), AutoModel.from_pretrained(tmp_path / "out")
    with torch.no_grad():
        sums = [(model(**tokens)[0].float() * tokens["attention_mask"][..., None]).sum(1) for model in models]
    assert 0.99 < torch.cosine_similarity(*sums).mean() < 1
