"""Mixtures of experts, whose scheme vLLM chooses by rules of their own."""

import engine
import pytest
from tiny_models import activation_table, assert_generates_alike, quantize

TAKEN = [
    "mxfp4",
    "mxfp8",
    "nvfp4",
    "nvfp4 --activations TABLE",
    "fp8",
    "fp8 --activations TABLE",
    "fp8-block",
    "int8 --activations TABLE",
    "int8 --activations dynamic",
    "int4",
    "int4 --asymmetric",
]


@pytest.fixture(scope="session")
def table(original, tmp_path_factory):
    return str(activation_table(original("qwen3_moe"), tmp_path_factory.mktemp("table")))


def quantized_experts(run):
    return sum(name.endswith(".routed_experts") for name in run.quantized)


@pytest.mark.parametrize("scheme", TAKEN)
def test_every_scheme_that_vllm_takes(original, table, tmp_path, scheme):
    checkpoint, warnings = quantize(original("qwen3_moe"), tmp_path, scheme.replace("TABLE", table))
    run = engine.run(checkpoint)
    assert quantized_experts(run) == 2
    assert assert_generates_alike(run, checkpoint) < 0.5
    assert "vllm" not in warnings


def test_weight_only_int8_needs_marlin(original, tmp_path):
    checkpoint, warnings = quantize(original("qwen3_moe"), tmp_path, "int8")
    assert "--moe-backend marlin" in warnings
    with pytest.raises(engine.Refusal):
        engine.run(checkpoint)
    assert_generates_alike(engine.run(checkpoint, moe_backend="marlin"), checkpoint)


@pytest.mark.parametrize(
    ("model", "options", "layers"),
    [
        ("mixtral", "int4 --layer-scheme layers.0=fp8", 2),
        ("qwen2_moe", "nvfp4 --layer-scheme experts=mxfp4", 2),
        ("qwen3_moe", "int4 --ignore layers.0", 1),
        ("mixtral", "int4 --ignore experts", 0),
        ("narrow_qwen3_moe", "int4", 2),
    ],
)
def test_mixed_schemes_and_other_families(original, tmp_path, model, options, layers):
    checkpoint, _ = quantize(original(model), tmp_path, options)
    run = engine.run(checkpoint)
    assert quantized_experts(run) == layers
    assert_generates_alike(run, checkpoint)
