"""Saving one quantized layer as its maker would, and decoding it with clquant."""

import json

import torch
from loaders.checkpoint_tools import clquant
from safetensors.torch import load_file, save_file

LAYER = "model.layers.0.mlp.down_proj"


def save(folder, tensors, quantization_config, **config):
    folder.mkdir()
    save_file({name: value.contiguous() for name, value in tensors.items()}, folder / "model.safetensors")
    config = {"model_type": "llama", "dtype": "bfloat16", **config, "quantization_config": quantization_config}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def decode_model(folder, dtype="f32"):
    """Every value is verified against the reference."""
    plain = folder.with_name("plain")
    clquant("dequantize", folder, "-o", plain, "--dtype", dtype, "--verify", "all", "--force")
    return load_file(plain / "model.safetensors")


def decode_layer(folder, parts, quantization_config):
    tensors = {f"{LAYER}.{name}": value for name, value in parts.items()}
    decoded = decode_model(save(folder / "published", tensors, quantization_config))
    assert list(decoded) == [f"{LAYER}.weight"]
    return decoded[f"{LAYER}.weight"]


def random_grid(outputs, inputs, bits, group_of_column):
    """Returns scales, zero points, and weights on their grid. Scales have few digits, so that f16 holds the weights."""
    torch.manual_seed(0)
    shape = (outputs, int(group_of_column.max()) + 1)
    scales = torch.randint(1, 8, shape) / 1024
    zero_points = torch.randint(0, 2**bits, shape)
    codes = torch.randint(0, 2**bits, (outputs, inputs))
    return scales, zero_points, (codes - zero_points[:, group_of_column]) * scales[:, group_of_column]


def linear_with(weight):
    layer = torch.nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight.data = weight
    return layer
