"""vLLM must generate the dequantized model's tokens."""

import engine
import pytest
from tiny_models import activation_table, assert_generates_alike, quantize

FUSED_LAYERS = 2 * 4

# With each, the most that its activations may add to the error of the logits.
SCHEMES = {
    "mxfp4": 0,
    "mxfp8": 0,
    "nvfp4": 0,
    "nvfp4 --activations TABLE": 0.4,
    "fp8": 0.15,
    "fp8 --activations none": 0,
    "fp8 --activations TABLE": 0.15,
    "fp8-block": 0.15,
    "int8": 0,
    "int8 --activations dynamic": 0.1,
    "int8 --activations TABLE": 0.1,
    "int4": 0,
    "int4 --asymmetric": 0,
    "int4 --scale-rule signed": 0,
}


@pytest.fixture(scope="session")
def table(original, tmp_path_factory):
    return str(activation_table(original("llama"), tmp_path_factory.mktemp("table")))


@pytest.mark.parametrize("head", ["", "--include lm_head"], ids=["body", "head"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme(original, table, tmp_path, scheme, head):
    checkpoint, _ = quantize(original("llama"), tmp_path, f"{scheme} {head}".replace("TABLE", table))
    run = engine.run(checkpoint)
    assert len(run.quantized) == FUSED_LAYERS + bool(head)
    added = assert_generates_alike(run, checkpoint)
    assert 1e-3 < added < SCHEMES[scheme] if SCHEMES[scheme] else added < 1e-4


def test_fp8_blocks_need_activations(original, tmp_path):
    checkpoint, warnings = quantize(original("llama"), tmp_path, "fp8-block --activations none")
    assert "fails to load without activations" in warnings
    with pytest.raises(engine.Refusal, match="AssertionError"):
        engine.run(checkpoint)


def test_mixed_schemes(original, tmp_path):
    options = "int4 --layer-scheme down_proj=fp8 --layer-scheme layers.1.*.k_proj=nvfp4 --ignore 0.*.v_proj"
    checkpoint, _ = quantize(original("llama"), tmp_path, options + " --include lm_head --layer-scheme lm_head=int8")
    run = engine.run(checkpoint)
    assert "model.layers.0.self_attn.qkv_proj" not in run.quantized
    assert len(run.quantized) == FUSED_LAYERS
    assert_generates_alike(run, checkpoint)


@pytest.mark.parametrize("scheme", ["mxfp4", "mxfp8", "nvfp4", "fp8", "int8", "int4", "int4 --asymmetric"])
def test_narrow_layers_have_gpu_kernels(original, tmp_path, scheme):
    checkpoint, _ = quantize(original("narrow_llama"), tmp_path, scheme)
    run = engine.run(checkpoint)
    assert len(run.quantized) == FUSED_LAYERS
    assert_generates_alike(run, checkpoint)


def test_a_group_size_that_no_gpu_kernel_takes(original, tmp_path):
    checkpoint, _ = quantize(original("llama"), tmp_path, "int4 --group-size 16")
    with pytest.raises(engine.Refusal, match="no kernel"):
        engine.run(checkpoint)
