"""Static scales, against the activations that hooks see in the quantized model."""

import json

import pytest
import tiny_models
import torch
from safetensors.torch import load_file
from tiny_models import TOKENS, calibrate, dequantized, seen_by

import clquant

MODULES = ["model.layers.0.self_attn.k_proj", "model.layers.1.self_attn.o_proj", "model.layers.1.mlp.down_proj"]


@pytest.mark.parametrize(
    ("scheme", "part", "scale_of"),
    [
        ("fp8", "input_scale", lambda amax: amax / 448),
        ("int8", "input_scale", lambda amax: amax / 127),
        ("nvfp4", "input_global_scale", lambda amax: 448 * 6 / amax),
    ],
)
def test_static_input_scales(scheme, part, scale_of, saved, tmp_path):
    model, folder = saved("llama")
    calibrate(folder, tmp_path / "out", scheme, activations="static")
    stored, seen = load_file(tmp_path / "out/model.safetensors"), seen_by(dequantized(model, tmp_path / "out"), MODULES)
    for module in MODULES:
        assert float(stored[f"{module}.{part}"]) == pytest.approx(
            scale_of(float(seen[module][0].abs().max())), rel=1e-3
        )


def test_outliers_get_a_warning_in_int8(tmp_path, recwarn):
    model = tiny_models.make("llama", num_hidden_layers=1)
    calibrate(model, tmp_path / "even", "int8", activations="static")
    assert not [warning for warning in recwarn if "outliers" in str(warning.message)]
    for matrix in (model.model.layers[0].mlp.gate_proj, model.model.layers[0].mlp.up_proj):
        matrix.weight[0] *= 6
    with pytest.warns(clquant.QuantizationWarning, match="outliers .* model.layers.0.mlp.down_proj; dynamic"):
        calibrate(model, tmp_path / "uneven", "int8", activations="static")


def test_cache_scales_cover_the_keys_after_the_rotary_embedding(saved, tmp_path):
    model, folder = saved("llama")
    calibrate(folder, tmp_path / "out", kv_cache="fp8", ignore="layers.1")
    stored = load_file(tmp_path / "out/model.safetensors")
    output = dequantized(model, tmp_path / "out")(TOKENS, use_cache=True)
    for index, layer in enumerate(output[1].layers):
        scales = [float(stored[f"model.layers.{index}.self_attn.{kind}_scale"]) for kind in "kv"]
        assert scales == pytest.approx(
            [float(states.abs().max()) / 448 for states in (layer.keys, layer.values)], rel=4e-3
        )
    config = json.loads((tmp_path / "out/config.json").read_text())["quantization_config"]
    assert config["kv_cache_scheme"]["num_bits"] == 8
    assert type(model).from_pretrained(tmp_path / "out", dtype=torch.bfloat16)(TOKENS).logits.isfinite().all()


@pytest.mark.parametrize("options", [{"activations": "static"}, {"kv_cache": "fp8"}, {"samples": 4}])
def test_they_need_calibration(options, saved, tmp_path):
    with pytest.raises(clquant.InputError, match="calibration"):
        clquant.quantize_checkpoint(saved("llama")[1], tmp_path / "out", "fp8", **options)


@pytest.mark.parametrize(("rule", "has_negative_scales"), [(None, True), ("search", False)])
def test_the_scale_rule_can_keep_int4_scales_positive(rule, has_negative_scales, saved, tmp_path):
    calibrate(saved("llama")[1], tmp_path / "out", "int4", scale_rule=rule)
    stored = load_file(tmp_path / "out/model.safetensors")
    scales = [values for name, values in stored.items() if name.endswith("weight_scale")]
    assert scales and any((values < 0).any() for values in scales) == has_negative_scales
