"""Quantized token embeddings, which vLLM takes in some families only."""

import engine
import pytest
from tiny_models import assert_generates_alike, quantize

FAMILIES = ["llama", "mistral", "phi3", "qwen2_moe", "qwen3_moe"]
FAMILIES += [f"tied_{name}" for name in ("gemma3", "granite", "llama", "qwen2", "qwen3", "smollm3")]


@pytest.mark.parametrize("model", FAMILIES)
def test_each_family_that_takes_them(original, tmp_path, model):
    checkpoint, warnings = quantize(original(model), tmp_path, "int4 --embeddings int4")
    run = engine.run(checkpoint)
    assert "model.embed_tokens" in run.quantized
    assert ("lm_head" in run.quantized) == model.startswith("tied")
    assert_generates_alike(run, checkpoint)
    assert "vllm" not in warnings


def test_beside_other_schemes(original, tmp_path):
    options = "int8 --activations dynamic --embeddings int8 --layer-scheme lm_head=fp8 --dtype f16"
    checkpoint, _ = quantize(original("tied_llama"), tmp_path, options)
    run = engine.run(checkpoint)
    assert {"model.embed_tokens", "lm_head"} < run.quantized
    assert_generates_alike(run, checkpoint)


@pytest.mark.parametrize(("model", "scheme"), [("mixtral", "int4"), ("bert", "int4"), ("bert", "int8")])
def test_another_family_fails_aloud_after_a_warning(original, tmp_path, model, scheme):
    checkpoint, warnings = quantize(original(model), tmp_path, f"int4 --embeddings {scheme}")
    assert "For vLLM, leave out --embeddings" in warnings
    options = {"task": "embed", "runner": "pooling", "skip_tokenizer_init": False} if model == "bert" else {}
    with pytest.raises(engine.Refusal, match="weight_packed" if scheme == "int4" else "Assertion"):
        engine.run(checkpoint, **options)
