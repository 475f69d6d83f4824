"""FP8 and FP4 checkpoints, against ModelOpt's decoder and those that transformers has for DeepSeek and gpt-oss."""

import json

import modelopt.torch.quantization as modelopt
import pytest
import torch
import transformers
from loaders.checkpoint_tools import TOKENS, clquant, load, logits, relative_error, save_model
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from published import decode_layer, decode_model, save
from safetensors.torch import load_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_bytes(low, high, *shape):
    return torch.randint(low, high, shape, dtype=torch.uint8)


def modelopt_decode(codes, scales, global_scale):
    packed = NVFP4QTensor(torch.Size((len(codes), 2 * codes.shape[1])), torch.float32, codes)
    return packed.dequantize(scale=scales, double_scale=global_scale, block_sizes={-1: 16})


def test_modelopt_nvfp4(tmp_path):
    packed, scales, global_scale = NVFP4QTensor.quantize(torch.randn(100, 320) * 0.03, 16)
    parts = {"weight": packed._quantized_data, "weight_scale": scales, "weight_scale_2": global_scale}
    decoded = decode_layer(tmp_path, parts, {"quant_method": "modelopt", "quant_algo": "NVFP4"})
    assert torch.equal(decoded, modelopt_decode(*parts.values()))


def test_a_model_that_modelopt_exports(tmp_path):
    model = load("llama", save_model("llama", tmp_path / "original"))
    expected = logits(model)
    # Only calibration runs, since simulating NVFP4 needs a GPU.
    modelopt.quantize(model, modelopt.NVFP4_DEFAULT_CFG, lambda calibrated: calibrated(TOKENS))
    export_hf_checkpoint(model, export_dir=tmp_path / "published")
    stored, name = load_file(tmp_path / "published/model.safetensors"), "model.layers.1.self_attn.k_proj.weight"
    parts = [stored[name + part] for part in ("", "_scale", "_scale_2")]
    assert torch.equal(decode_model(tmp_path / "published")[name], modelopt_decode(*parts))

    done = clquant("quantize", tmp_path / "published", "-o", tmp_path / "int8", "--scheme", "int8")
    assert "input_scale" in done.stderr
    assert not (tmp_path / "int8/hf_quant_config.json").exists()
    assert 0.01 < relative_error(logits(load("llama", tmp_path / "int8")), expected) < 0.3


@pytest.mark.parametrize("scale_dtype", [torch.uint8, torch.float8_e8m0fnu, torch.float32])
@pytest.mark.parametrize("block", [(1, 32), (32, 32), (128, 128), (64, 128)])
def test_fp8_blocks(tmp_path, block, scale_dtype):
    codes = (torch.randn(256, 384) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    grid = (256 // block[0], 384 // block[1])
    scales = torch.rand(grid) if scale_dtype == torch.float32 else random_bytes(110, 130, *grid).view(scale_dtype)
    config = {"quant_method": "fp8", "weight_block_size": block}
    decoded = decode_layer(tmp_path, {"weight": codes, "weight_scale_inv": scales}, config)
    assert torch.equal(decoded, Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32))


def test_fp4_experts_of_an_fp8_model(tmp_path):
    codes, scales = random_bytes(0, 256, 96, 128).view(torch.int8), random_bytes(110, 130, 96, 8)
    parts = {"weight": codes, "scale": scales.view(torch.float8_e8m0fnu)}
    decoded = decode_layer(tmp_path, parts, {"quant_method": "fp8", "weight_block_size": [128, 128]})
    assert torch.equal(decoded, Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32))


def test_gpt_oss(tmp_path):
    sizes = {"hidden_size": 96, "intermediate_size": 160, "num_local_experts": 3, "num_experts_per_tok": 2}
    config = transformers.GptOssConfig(**sizes, vocab_size=128, num_hidden_layers=2, num_attention_heads=8, head_dim=16)
    model = transformers.GptOssForCausalLM(config).bfloat16().eval()
    tensors = model.state_dict()
    for name in [name for name in tensors if ".experts." in name and name.endswith("_proj")]:
        experts, inputs, outputs = tensors[name].shape
        blocks = random_bytes(0, 256, experts, outputs, inputs // 32, 16)
        scales = random_bytes(118, 123, *blocks.shape[:3])
        tensors.pop(name).copy_(convert_moe_packed_tensors(blocks, scales))
        tensors |= {name + "_blocks": blocks, name + "_scales": scales}
    save(tmp_path / "published", tensors, {"quant_method": "mxfp4"}, **json.loads(config.to_json_string()))

    decode_model(tmp_path / "published", "bf16")
    decoded = transformers.GptOssForCausalLM.from_pretrained(tmp_path / "plain", dtype=torch.bfloat16).state_dict()
    for name, expected in model.state_dict().items():
        assert torch.equal(decoded[name], expected), name
