"""The commands that the next release pins. Each release keeps its own copy of them, beside its results.

A command runs in a folder that holds the inputs and the outputs of the commands before it. Its name is its output.
"""

CHECKPOINT_SCHEMES = ["mxfp4", "mxfp8", "nvfp4", "fp8", "fp8-block", "int8", "int4"]
MX_SCHEMES = ["mxfp4", "mxfp8", "mxfp8-e5m2", "mxfp6-e3m2", "mxfp6-e2m3"]
FLOAT_SCALED_SCHEMES = ["fp8", "fp8-block", "int8", "uint8", "int4"]
ALL = ",".join(CHECKPOINT_SCHEMES)
ANY_SHAPE = "mxfp4,mxfp8,nvfp4,fp8,int8,int4"


def checkpoint_commands():
    options = {scheme: f"llama --scheme {scheme}" for scheme in CHECKPOINT_SCHEMES}
    options |= {
        f"rule-{rule}": f"llama --scheme {schemes} --scale-rule {rule}"
        for rule, schemes in [
            ("floor", "mxfp4,mxfp8"),
            ("rceil", "mxfp4,mxfp8"),
            ("even", "mxfp4,mxfp8"),
            ("max", "nvfp4,fp8,fp8-block,int8,int4"),
            ("search", "mxfp4,nvfp4,int4"),
        ]
    }
    options |= {
        "all": f"llama --scheme {ALL}",
        "asymmetric": "llama --scheme int4 --asymmetric",
        "asymmetric-32": "llama --scheme int4 --asymmetric --group-size 32",
        "dynamic": "llama --scheme mxfp4,mxfp8,int8,int4 --activations dynamic",
        "weights-only": "llama --scheme fp8,fp8-block --activations none",
        "static": "llama --scheme fp8,int8,nvfp4,mxfp8 --activations table.json",
        "mixed": "llama --scheme int4 --layer-scheme down_proj=int8 --layer-scheme layers.1.self_attn=nvfp4",
        "selected": "llama --scheme mxfp4 --ignore layers.0.self_attn.k_proj --ignore re:.*1.mlp.d --include lm_head",
        "one-shard": "llama/model-00001-of-00003.safetensors --scheme fp8",
        "again": "quantized-fp8-block --scheme nvfp4",
    }
    options |= {model: f"{model} --scheme {ANY_SHAPE}" for model in ("f16", "f32", "published-fp8")}
    options |= {model: f"{model} --scheme {ANY_SHAPE}" for model in ("mixtral", "qwen3_moe", "llama4")}
    commands = {f"quantized-{name}": f"quantize {text}" for name, text in options.items()}

    sources = [*CHECKPOINT_SCHEMES, "asymmetric", "mixed", "static/int8", "qwen3_moe/int4", "llama4/fp8", "f16/nvfp4"]
    commands |= {f"plain-{name.replace('/', '-')}": f"dequantize quantized-{name}" for name in sources}
    commands["plain-f32"] = "dequantize quantized-nvfp4 --dtype f32"
    commands["plain-published-fp8"] = "dequantize published-fp8"
    return commands


def cast_formats():
    yield from MX_SCHEMES + FLOAT_SCALED_SCHEMES + ["nvfp4", "nvfp4 --global-scale 96", "mxfp8 --layout nz"]
    yield from (f"{scheme} --layout swizzled" for scheme in [*MX_SCHEMES, "nvfp4"])
    yield from (f"{scheme} --scale-rule {rule}" for scheme in MX_SCHEMES for rule in ("floor", "rceil", "even"))
    yield from (f"{scheme} --scale-rule {rule}" for scheme in ("nvfp4", "int4") for rule in ("max", "search"))
    yield from ("mxfp4 --scale-rule search", "mxfp4 --block-axis 0", "mxfp8 --block-axis 0")
    for scheme in ("fp8", "int8", "uint8", "int4"):
        yield from (f"{scheme} {grouping}" for grouping in ("--group-size 32", "--per-tensor", "--axis 0", "--axis -1"))
        yield from (f"{scheme} --arithmetic reciprocal", f"{scheme} --scale-dtype bf16", f"{scheme} --scale 0.001")
    yield from ("int4 --asymmetric", "int4 --biased-codes", "int8 --biased-codes", "int8 --scale-dtype f16")
    yield from ("uint8 --scale 0.002 --zero-point 100", "int4 --per-tensor --scale-rule search")


def cast_commands():
    commands = {}
    for options in cast_formats():
        name = options.replace(" --", "-").replace(" ", "-")
        commands[f"cast-{name}.safetensors"] = f"cast tensors.safetensors --scheme {options}"
        commands[f"back-{name}.safetensors"] = f"dequantize cast-{name}.safetensors"
    for scheme in ("mxfp4", "mxfp8 --layout nz", "nvfp4", "uint8"):
        commands[f"raw-{scheme.split()[0]}"] = f"cast --generate mixed --shape 32x256 --dtype bf16 --raw -s {scheme}"
    return commands | {
        "generated.safetensors": "cast --generate normal --shape 8x64 --seed 7 --scheme fp8",
        "from-npy.safetensors": "cast array.npy --scheme int4 --group-size 32 --tensor weight",
        "from-bin.safetensors": "cast raw.bin --dtype bf16 --shape 6x64 --scheme mxfp4",
        "from-f64.safetensors": "cast double.safetensors --scheme int8",
        "given-scales.safetensors": "cast tensors.safetensors --scheme uint8 --scales cast-uint8.safetensors",
        "back.npy": "dequantize from-bin.safetensors",
        "back.bin": "dequantize cast-nvfp4.safetensors --tensor matrix --dtype f16",
    }


def calibration_commands():
    options = {method: f"--method {method}" for method in ("minmax", "percentile", "kl", "mse")}
    options |= {
        "classic": "--method kl --classic",
        "asymmetric": "--method mse --bits 4 --asymmetric --bins 256 --method-for first=percentile",
        "tensorrt": "--format tensorrt",
        "onnxruntime": "--format onnxruntime --asymmetric",
    }
    return {f"table-{name}": f"calibrate samples {text}" for name, text in options.items()}


OUTPUTS = checkpoint_commands() | cast_commands() | calibration_commands()

# What these print with --json may gain keys, and keeps those that it has.
REPORTS = [
    "quantize narrow -o reported --scheme nvfp4,int4 --asymmetric --layer-scheme down_proj=fp8",
    "quantize llama --scheme mxfp4 --dry-run",
    "dequantize reported/int4 -o reported-plain",
    "cast tensors.safetensors -o reported.safetensors --scheme int4 --group-size 32",
    "compare narrow reported/nvfp4",
    "calibrate samples --method kl",
]

# Files that the release writes and later ones must read: for each, the command that writes it and those that read it.
STORED = {
    "stored-cast.safetensors": (
        "cast tensors.safetensors --scheme nvfp4 --layout swizzled -o",
        ["dequantize stored-cast.safetensors"],
    ),
    "stored-int4.safetensors": (
        "cast tensors.safetensors --scheme int4 --asymmetric --group-size 32 --scale-dtype f16 -o",
        ["dequantize stored-int4.safetensors --dtype f32"],
    ),
    "stored-checkpoint": (
        "quantize narrow --scheme int4 --asymmetric --layer-scheme down_proj=nvfp4 -o",
        ["dequantize stored-checkpoint", "quantize stored-checkpoint --scheme mxfp4"],
    ),
    "stored.state": (
        "calibrate samples --bins 256 --save-state",
        ["calibrate --load-state stored.state --method mse", "calibrate samples --load-state stored.state"],
    ),
    "stored-table.json": (
        "calibrate layer-inputs.safetensors --method mse -o",
        ["quantize narrow --scheme fp8 --activations stored-table.json"],
    ),
}

KILLED_JOB = "quantize narrow --scheme nvfp4,int4 --tile-bytes 256 -o resumed"
