"""The inputs of the pinned commands. They are the same bytes on every machine, and must never change."""

import hashlib
import json
import math
import os
import struct
from pathlib import Path

# A journal resumes only if each shard has the size and the time that it had.
SHARD_TIME_NS = 1_700_000_000_000_000_000

ATTENTION = [f"self_attn.{letter}_proj" for letter in "qkvo"]
MLP = [f"mlp.{kind}_proj" for kind in ("gate", "up", "down")]


def values(name, count):
    """Bell-shaped values with a few outliers, whose magnitude depends on the name."""
    noise = hashlib.shake_128(name.encode()).digest(4 * count + 1)
    unit = (8 + noise[-1] % 24) / 2**23
    draws = struct.iter_unpack("<BBBB", noise[:-1])
    return [((a + b + c - 382) * 64 + d) * unit * (6 if a == b else 1) for a, b, c, d in draws]


def encode(name, dtype, shape):
    count = math.prod(shape)
    if dtype == "F8_E4M3":
        not_nan = bytes(code - (code % 128 == 127) for code in range(256))
        return hashlib.shake_128(name.encode()).digest(count).translate(not_nan)
    if dtype == "I64":
        return struct.pack(f"<{count}q", *range(count))
    numbers = values(name, count)
    if name.endswith("scale_inv"):
        numbers = [abs(number) / 64 for number in numbers]
    data = struct.pack(f"<{count}{dict(F16='e', F64='d').get(dtype, 'f')}", *numbers)
    return memoryview(data).cast("H")[1::2].tobytes() if dtype == "BF16" else data


def write_safetensors(path, tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (dtype, shape) in tensors.items():
        payload = encode(name, dtype, shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(payload)]}
        data += payload
    text = json.dumps(header).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    os.utime(path, ns=(SHARD_TIME_NS, SHARD_TIME_NS))


def write_npy(path, shape):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + encode(path.name, "F32", shape))


def write_model(folder, config, tensors, shard_count=1):
    """Neighbouring tensors go to different shards, which parts every fused set."""
    if shard_count == 1:
        write_safetensors(folder / "model.safetensors", tensors)
    else:
        shards = [f"model-{i + 1:05}-of-{shard_count:05}.safetensors" for i in range(shard_count)]
        weight_map = {name: shards[i % shard_count] for i, name in enumerate(tensors)}
        for shard in shards:
            write_safetensors(folder / shard, {name: tensors[name] for name in tensors if weight_map[name] == shard})
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text("{}")


def decoder(dtype, width, layer_count, matrices):
    tensors = {f"{name}.weight": (dtype, [24, width]) for name in ("model.embed_tokens", "lm_head")}
    tensors["model.norm.weight"] = (dtype, [width])
    for layer in range(layer_count):
        tensors |= {f"model.layers.{layer}.{name}.weight": (dtype, [width, width]) for name in matrices}
        tensors[f"model.layers.{layer}.input_layernorm.weight"] = (dtype, [width])
    return tensors


def config_of(model_type, dtype="bfloat16"):
    return {"model_type": model_type, "torch_dtype": dtype}


def write_dense_models(root):
    llama = decoder("BF16", 128, 2, ATTENTION + MLP)
    write_model(root / "llama", config_of("llama"), llama, 3)
    modules = [name.removesuffix(".weight") for name in llama if "_proj" in name]
    rows = {name: {"low": -1 - i / 8, "high": 2 + i % 5} for i, name in enumerate(modules)}
    (root / "table.json").write_text(json.dumps({"version": 1, "tensors": rows}))

    write_model(root / "narrow", config_of("llama"), decoder("BF16", 64, 1, ATTENTION + MLP), 2)
    write_model(root / "f32", config_of("llama", "float32"), decoder("F32", 96, 1, MLP))
    uneven = decoder("F16", 64, 1, ATTENTION)
    uneven["model.layers.0.self_attn.q_proj.bias"] = ("F16", [64])
    uneven["model.layers.0.mlp.down_proj.weight"] = ("F16", [20, 50])
    write_model(root / "f16", config_of("llama", "float16"), uneven)

    fp8 = decoder("BF16", 128, 1, [])
    for name in MLP:
        fp8[f"model.layers.0.{name}.weight"] = ("F8_E4M3", [130, 256])
        fp8[f"model.layers.0.{name}.weight_scale_inv"] = ("F32", [2, 2])
    published = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
    write_model(root / "published-fp8", config_of("llama") | published, fp8, 2)


def write_expert_models(root):
    experts = [f"block_sparse_moe.experts.{expert}.w{matrix}" for expert in range(2) for matrix in (1, 2, 3)]
    mixtral = decoder("BF16", 64, 1, ATTENTION + experts)
    mixtral["model.layers.0.block_sparse_moe.gate.weight"] = ("BF16", [2, 64])
    write_model(root / "mixtral", config_of("mixtral"), mixtral, 2)

    for family, mlp, gate_up, down in [
        ("qwen3_moe", "mlp", [2, 64, 64], [2, 64, 32]),
        ("llama4", "feed_forward", [2, 64, 64], [2, 32, 64]),
    ]:
        stacked = decoder("BF16", 64, 1, ATTENTION)
        stacked[f"model.layers.0.{mlp}.experts.gate_up_proj"] = ("BF16", gate_up)
        stacked[f"model.layers.0.{mlp}.experts.down_proj"] = ("BF16", down)
        write_model(root / family, config_of(family), stacked)


def write_inputs(root: Path):
    write_dense_models(root)
    write_expert_models(root)
    tensors = {
        "matrix": ("BF16", [40, 192]),
        "ragged": ("F32", [5, 70]),
        "cube": ("F16", [3, 4, 64]),
        "vector": ("F32", [33]),
        "steps": ("I64", [4]),
    }
    write_safetensors(root / "tensors.safetensors", tensors)
    write_safetensors(root / "double.safetensors", {"double": ("F64", [4, 64])})
    write_npy(root / "array.npy", (6, 64))
    (root / "raw.bin").write_bytes(encode("raw", "BF16", [6, 64]))
    layer_inputs = {f"model.layers.0.{name}": ("F16", [1000]) for name in ATTENTION + MLP}
    write_safetensors(root / "layer-inputs.safetensors", layer_inputs)
    for sample in range(3):
        sizes = {"first": ("F32", [4000 + sample]), "second": ("BF16", [3000 + 500 * sample])}
        write_safetensors(root / f"samples/{sample}.safetensors", sizes)
