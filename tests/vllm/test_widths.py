"""Integers of 2 to 8 bits. Marlin takes 4 and 8, and the others need the Humming kernels."""

import engine
import pytest
from tiny_models import assert_generates_alike, quantize

SCHEMES = ["int2", "int3", "int5", "int6", "int7", "int8-group"]
SCHEMES += [f"{scheme} --asymmetric" for scheme in ("int2", "int3", "int5", "int6", "int7", "int8-group")]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("model", ["llama", "qwen3_moe"])
def test_every_width(original, tmp_path, model, scheme):
    checkpoint, warnings = quantize(original(model), tmp_path, scheme + " --include lm_head")
    if (model, scheme) == ("qwen3_moe", "int8-group --asymmetric"):
        assert "8-bit experts must be symmetric" in warnings
        with pytest.raises(engine.Refusal, match="No WNA16 MoE backend"):
            engine.run(checkpoint, has_humming=True)
        return
    needs_humming = scheme != "int8-group"
    assert ("Humming" in warnings) == needs_humming
    run = engine.run(checkpoint, has_humming=needs_humming)
    assert len(run.quantized) == (9 if model == "llama" else 7)
    assert_generates_alike(run, checkpoint)


def test_no_other_kernel_takes_them(original, tmp_path):
    with pytest.raises(engine.Refusal, match="no kernel"):
        engine.run(quantize(original("llama"), tmp_path, "int6")[0])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("narrow_llama", "int3 --layer-scheme down_proj=int6 --layer-scheme o_proj=int8-group --embeddings int2"),
        ("tied_llama", "int5 --layer-scheme layers.0=int4 --embeddings int8-group --layer-scheme lm_head=int7"),
        ("qwen3_moe", "int6 --layer-scheme layers.0.mlp=int3 --layer-scheme layers.1.mlp=int4 --embeddings int4"),
    ],
)
def test_mixed_widths_and_embeddings(original, tmp_path, model, options):
    checkpoint, _ = quantize(original(model), tmp_path, options)
    run = engine.run(checkpoint, has_humming=True)
    assert "model.embed_tokens" in run.quantized
    assert_generates_alike(run, checkpoint)
