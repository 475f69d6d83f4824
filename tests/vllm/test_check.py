"""`clquant check` must call a checkpoint faulty exactly when vLLM's engine fails on it or computes wrongly."""

import json

import engine
import pytest
import torch
from loaders.checkpoint_tools import relative_error
from safetensors.torch import save_file
from tiny_models import dequantized, logits_before, quantize, tensors_of

import clquant

ATTENTION = "model.layers.0.self_attn."


def ignore_one_of_a_fused_set(config, _):
    config["ignore"].append(ATTENTION + "k_proj")


def target_only_linear(config, _):
    config["config_groups"]["group_0"]["targets"] = ["Linear"]


def drop_a_scale(_, tensors):
    del tensors[ATTENTION + "o_proj.weight_scale"]


def add_a_stale_scale(_, tensors):
    tensors[ATTENTION + "o_proj.activation_scale"] = torch.tensor(1.0)


def part_the_global_scales(_, tensors):
    for part in ("global_scale", "scale"):
        name = f"{ATTENTION}v_proj.weight_{part}"
        tensors[name] = (tensors[name].float() / 2).to(tensors[name].dtype)


def drop_the_activations(config, _):
    for group in config["config_groups"].values():
        group["input_activations"] = None


def make_the_activations_static(config, tensors):
    config["config_groups"]["group_0"]["input_activations"] |= {"strategy": "tensor", "dynamic": False}
    for name in [name for name in tensors if name.endswith("weight_scale")]:
        tensors[name.replace("weight_scale", "input_scale")] = torch.ones(1)


def say_dequantize(config, _):
    """clquant writes this key for some families, for transformers' sake."""
    config["dequantize"] = True


def change_nothing(*_):
    pass


def computes_rightly(checkpoint, plain):
    try:
        run = engine.run(checkpoint)
    except engine.Refusal:
        return False
    return relative_error(run.logits, logits_before(plain, run.tokens)) < 1e-4


@pytest.mark.parametrize(
    ("model", "options", "change", "rule"),
    [
        ("llama", "fp8", make_the_activations_static, None),
        ("llama", "int4", say_dequantize, None),
        ("llama", "int4", ignore_one_of_a_fused_set, "not-targeted"),
        ("llama", "int4 --include lm_head", target_only_linear, "not-targeted"),
        ("llama", "int8", drop_a_scale, "missing-tensor"),
        ("llama", "fp8", add_a_stale_scale, "unused-tensor"),
        ("llama", "nvfp4", part_the_global_scales, "fused-global-scale"),
        ("llama", "int8 --activations dynamic", drop_the_activations, "scheme"),
        ("qwen3_moe", "fp8", drop_the_activations, "expert-scheme"),
        ("qwen3_moe", "fp8-block", drop_the_activations, "expert-scheme"),
        ("qwen3_moe", "fp8", make_the_activations_static, "expert-scheme"),
        ("qwen3_moe", "int8 --activations dynamic", make_the_activations_static, "expert-scheme"),
        ("narrow_qwen3_moe", "int8", change_nothing, "expert-kernel"),
    ],
)
def test_the_verdict_is_the_engines(original, tmp_path, model, options, change, rule):
    checkpoint, _ = quantize(original(model), tmp_path, options)
    plain = dequantized(checkpoint)
    config, tensors = json.loads((checkpoint / "config.json").read_text()), tensors_of(checkpoint)
    tensors = {name: value.clone() for name, value in tensors.items()}
    change(config["quantization_config"], tensors)
    (checkpoint / "config.json").write_text(json.dumps(config))
    save_file(tensors, checkpoint / "model.safetensors")

    report = clquant.check_checkpoint(checkpoint, loaders="vllm")
    errors = [finding.rule for finding in report.findings if finding.severity == "error"]
    assert rule in errors if rule else not errors
    assert computes_rightly(checkpoint, plain) == report.loads
