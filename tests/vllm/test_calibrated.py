"""Checkpoints that are rounded with data, whose scales can be negative, and which may have scales for a cache."""

import json

import engine
import pytest
import torch
from loaders.checkpoint_tools import relative_error
from tiny_models import assert_generates_alike, dequantized, logits_before, tensors_of

import clquant

SAMPLES = torch.randint(3, 256, (8, 64), generator=torch.Generator().manual_seed(0))

SCHEMES = {
    **{scheme: (scheme, {}) for scheme in ("mxfp4", "mxfp8", "nvfp4", "fp8", "fp8-block", "int8", "int4")},
    **{f"{scheme} static": (scheme, {"activations": "static"}) for scheme in ("nvfp4", "fp8", "int8")},
    "int4 asymmetric": ("int4", {"asymmetric": True}),
}


def calibrate(model, folder, scheme, **options):
    clquant.quantize_checkpoint(model, folder / "quantized", scheme, calibration=SAMPLES, **options)
    return folder / "quantized"


@pytest.mark.parametrize("head", [(), "lm_head"], ids=["body", "head"])
@pytest.mark.parametrize("name", SCHEMES)
def test_llama(original, tmp_path, name, head):
    scheme, options = SCHEMES[name]
    checkpoint = calibrate(original("llama"), tmp_path, scheme, include=head, **options)
    assert clquant.check_checkpoint(checkpoint, loaders="vllm").loads
    run = engine.run(checkpoint)
    assert len(run.quantized) == 8 + bool(head)
    added = assert_generates_alike(run, checkpoint)
    if "static" in name:
        assert 1e-3 < added < (0.4 if scheme == "nvfp4" else 0.15)
    if name == "int4":
        assert (tensors_of(checkpoint)["model.layers.0.mlp.up_proj.weight_scale"] < 0).any()


@pytest.mark.parametrize("name", ["int4", "nvfp4 static", "fp8 static"])
@pytest.mark.filterwarnings("ignore::clquant.QuantizationWarning")
def test_experts(original, tmp_path, name):
    checkpoint = calibrate(original("qwen3_moe"), tmp_path, SCHEMES[name][0], **SCHEMES[name][1])
    assert assert_generates_alike(engine.run(checkpoint), checkpoint) < 0.5


def test_cache_scales_reach_the_attention_layers(original, tmp_path):
    checkpoint = calibrate(original("llama"), tmp_path, "int8", kv_cache="fp8")
    assert clquant.check_checkpoint(checkpoint).loads
    run, stored = engine.run(checkpoint), tensors_of(checkpoint)
    for layer in range(2):
        attention = f"model.layers.{layer}.self_attn."
        expected = [stored[attention + name].item() for name in ("k_scale", "v_scale")]
        assert torch.tensor(run.cache_scales[attention + "attn"]).flatten().tolist() == expected
    assert 1e-3 < relative_error(run.logits, logits_before(dequantized(checkpoint), run.tokens)) < 0.1


@pytest.mark.parametrize(
    ("architecture", "size", "options"),
    [("llama", "5.5bpw", {}), ("tied_llama", "4bpw", {"embeddings": "auto"}), ("qwen2_moe", "6bpw", {})],
)
@pytest.mark.filterwarnings("ignore::clquant.QuantizationWarning")
def test_a_mix_for_a_size(original, tmp_path, architecture, size, options):
    checkpoint = calibrate(original(architecture), tmp_path, None, size=size, **options)
    assert len(json.loads((checkpoint / "config.json").read_text())["quantization_config"]["config_groups"]) > 2
    assert clquant.check_checkpoint(checkpoint, loaders="vllm").loads
    assert_generates_alike(engine.run(checkpoint, has_humming=True), checkpoint)
