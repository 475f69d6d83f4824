"""Each maker packs a layer and decodes it again. clquant must get the same values, exactly."""

import types

import pytest
import torch
from awq.modules.linear.gemm import WQLinear_GEMM
from awq.utils.packing_utils import dequantize_gemm
from compressed_tensors.compressors.pack_quantized import PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.utils.model import convert_gptq_v1_to_v2_format_module, convert_gptq_v2_to_v1_format_module
from published import decode_layer, linear_with, random_grid

OUTPUTS, INPUTS = 608, 320


@pytest.mark.parametrize("version", ["gptq", "gptq_v2"])
@pytest.mark.parametrize(("group_size", "desc_act"), [(64, False), (128, True), (-1, False)])
@pytest.mark.parametrize("bits", [2, 3, 4, 8])
def test_gptq(tmp_path, bits, group_size, desc_act, version):
    """Groups of 128 leave a short one. Zero points of 0, which version 1 stores by borrowing, are among them."""
    torch.manual_seed(1)
    g_idx = (torch.randperm(INPUTS) if desc_act else torch.arange(INPUTS)) // (group_size % (INPUTS + 1))
    scales, zero_points, weight = random_grid(OUTPUTS, INPUTS, bits, g_idx)
    settings = {"bits": bits, "group_size": group_size, "sym": False, "desc_act": desc_act}
    layer = TorchLinear(in_features=INPUTS, out_features=OUTPUTS, **settings)
    layer.pack_original(linear_with(weight), scales, zero_points, g_idx.int())
    if version == "gptq":
        convert_gptq_v2_to_v1_format_module(layer, types.SimpleNamespace(bits=bits, pack_dtype=torch.int32))
    parts = {name: getattr(layer, name).clone() for name in ("qweight", "qzeros", "scales", "g_idx")}
    if version == "gptq":
        convert_gptq_v1_to_v2_format_module(layer, bits, torch.int32)

    decoded = decode_layer(tmp_path, parts, {"quant_method": "gptq", "checkpoint_format": version, **settings})
    assert torch.equal(decoded, layer.dequantize_weight().t().float())
    assert torch.equal(decoded, weight)


@pytest.mark.parametrize("group_size", [32, 64])
def test_awq(tmp_path, group_size):
    scales, zero_points, weight = random_grid(OUTPUTS, INPUTS, 4, torch.arange(INPUTS) // group_size)
    layer = WQLinear_GEMM.from_linear(linear_with(weight), 4, group_size, scales=scales.t(), zeros=zero_points.t())
    config = {"quant_method": "awq", "bits": 4, "group_size": group_size, "version": "gemm", "zero_point": True}
    decoded = decode_layer(tmp_path, layer.state_dict(), config)
    assert torch.equal(decoded, dequantize_gemm(layer.qweight, layer.qzeros, layer.scales, 4, group_size).t().float())
    assert torch.equal(decoded, weight)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("bits", range(2, 9))
def test_compressed_tensors(tmp_path, bits, symmetric):
    scales, zero_points, weight = random_grid(100, INPUTS, bits, torch.arange(INPUTS) // 64)
    weights = {"num_bits": bits, "symmetric": symmetric, "strategy": "group", "group_size": 64}
    scheme = QuantizationScheme(targets=["Linear"], weights=QuantizationArgs(**weights))
    state = {"weight": weight, "weight_scale": scales}
    if not symmetric:
        state["weight_zero_point"] = (zero_points - 2 ** (bits - 1)).to(torch.int8)
    parts = PackedQuantizationCompressor.compress(state, scheme)
    config = {"quant_method": "compressed-tensors", "config_groups": {"group_0": {"weights": weights}}}
    assert torch.equal(
        decode_layer(tmp_path, parts, config), PackedQuantizationCompressor.decompress(parts, scheme)["weight"]
    )
