"""The quantize kernels beside a copy, ggml and compressed-tensors.

usage: ./dev bench quantize [plain|search|dequantize] [SCHEME] [DTYPE]
"""

import ctypes
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.timing import THREADS, median_seconds, print_table
from clquant import _native
from clquant._native import ffi, lib

COLUMNS = 4096
INPUT_BYTES = 512 << 20
SEARCH_ROWS = 4096
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}

PLAIN: list[tuple[str, str, dict[str, Any]]] = [
    ("mxfp4", "even", {}),
    ("mxfp4", "floor", {}),
    ("mxfp4", "rceil", {}),
    ("mxfp8", "rceil", {}),
    ("mxfp8", "floor", {}),
    ("mxfp8", "even", {}),
    ("mxfp8-e5m2", "floor", {}),
    ("mxfp6-e3m2", "floor", {}),
    ("mxfp6-e2m3", "floor", {}),
    ("mxfp8", "rceil, down the rows", {"grouping": lib.CLQ_GROUPING_BLOCK_AXIS}),
    ("mxfp4", "even, ragged rows", {"columns": 4100}),
    ("nvfp4", "max", {}),
    ("fp8", "max", {}),
    ("fp8-block", "max", {}),
    ("int8", "max", {}),
    ("int8", "max, per tensor", {"grouping": lib.CLQ_GROUPING_TENSOR}),
    ("uint8", "max", {}),
    ("int4", "max", {}),
    ("int4", "max, asymmetric", {"asymmetric": True}),
    ("int2", "max", {}),
    ("int3", "max", {}),
    ("int6", "max", {}),
    ("int8-group", "max", {}),
]

# Each with the compressed-tensors preset that has the same format.
SEARCHED: list[tuple[str, str, str, dict[str, Any]]] = [
    ("mxfp4", "", "MXFP4A16", {}),
    ("mxfp8", "", "MXFP8A16", {}),
    ("nvfp4", "", "NVFP4A16", {}),
    ("int4", "", "W4A16", {}),
    ("int4", " by rows", "W4A16", {"group_size": COLUMNS}),
    ("int4", " asymmetric", "W4A16_ASYM", {"asymmetric": True}),
]


class Workspace:
    """Gaussian weights and room for any result, in NumPy's memory, which asks for huge pages."""

    def __init__(self, dtype: str, rows: int) -> None:
        self.context = _native.context()
        self.memory = [self.allocate(rows * COLUMNS * DTYPES[dtype].itemsize) for _ in range(3)]
        self.weights = torch.from_numpy(self.memory[0]).view(DTYPES[dtype]).view(rows, COLUMNS)
        generator = torch.Generator().manual_seed(0)
        for band in self.weights.split(1024):
            band.copy_(torch.randn(band.shape, generator=generator))
        self.dtype = dtype
        self.pool = ThreadPoolExecutor(THREADS)

    @staticmethod
    def allocate(size: int) -> np.ndarray:
        memory = np.ones(size + 4096, np.uint8)
        return memory[-memory.ctypes.data % 4096 :][:size]

    def in_threads(self, work: Callable[[int], object]) -> None:
        list(self.pool.map(work, range(THREADS)))

    def copies(self) -> dict[str, Callable[[], object]]:
        source, target = (memory.ctypes.data for memory in self.memory[:2])
        part = self.memory[0].size // THREADS
        return {
            "copy kernel": lambda: _native.call(lib.clq_copy, self.context, self.input, self.output),
            "memcpy": lambda: self.in_threads(lambda i: ctypes.memmove(target + i * part, source + i * part, part)),
        }

    def describe(self, scheme: str, rule: str, fields: dict[str, Any]) -> tuple[Any, int]:
        """A `clq_quantized *` with memory, and the bytes in it. The field `columns` reshapes the weights."""
        fields = dict(fields)
        columns = fields.pop("columns", COLUMNS)
        shape = (self.weights.numel() // columns, columns)
        self.input, self.output = (_native.tensor(m.ctypes.data, self.dtype, shape) for m in self.memory[:2])
        rule_code = getattr(lib, f"CLQ_RULE_{rule.split(',')[0].upper()}")
        options = _native.options("clq_quantize_options", scheme=scheme, scale_rule=rule_code, **fields)
        parts = ffi.new("clq_quantized *")
        _native.call(lib.clq_quantized_describe, self.input, options, parts)
        used = 0
        for name in ("codes", "scales", "zero_points", "global_scale"):
            part = ffi.addressof(parts, name)
            part.data = ffi.cast("void *", self.memory[2].ctypes.data + used)
            used += -(-lib.clq_tensor_bytes(part) // 64) * 64
        return parts, used

    def quantizer(self, parts: Any) -> Callable[[], object]:
        return lambda: _native.call(lib.clq_quantize, self.context, self.input, ffi.NULL, parts)

    def dequantizer(self, parts: Any) -> Callable[[], object]:
        self.quantizer(parts)()
        return lambda: _native.call(lib.clq_dequantize, self.context, parts, self.output)


def ggml_values_per_second(space: Workspace) -> float | None:
    """ggml takes f32 only, so it gets an eighth of the same values, widened beforehand."""
    library = Path(os.environ["CLQUANT_CACHE"]) / "ggml/lib/libggml-base.so"
    if not library.exists():
        return None
    convert = ctypes.CDLL(str(library)).quantize_row_mxfp4_ref
    convert.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    parts = [part.float() for part in space.weights[: len(space.weights) // 8].chunk(THREADS)]
    targets = [torch.ones(part.numel(), dtype=torch.uint8) for part in parts]

    def run() -> None:
        space.in_threads(lambda i: convert(parts[i].data_ptr(), targets[i].data_ptr(), parts[i].numel()))

    return sum(part.numel() for part in parts) / median_seconds({"ggml": run}, rounds=3)["ggml"]


def compare_with_copy(dtype: str, wanted: str | None, dequantizes: bool) -> None:
    space = Workspace(dtype, INPUT_BYTES // COLUMNS // DTYPES[dtype].itemsize)
    ggml = None if dequantizes else ggml_values_per_second(space)
    cases = {scheme: (scheme, "", {}) for scheme, _, _ in PLAIN}.values() if dequantizes else PLAIN
    rows = []
    for scheme, rule, fields in cases:
        if wanted not in (None, scheme):
            continue
        parts, output_bytes = space.describe(scheme, rule or "default", fields)
        run = space.dequantizer(parts) if dequantizes else space.quantizer(parts)
        seconds = median_seconds({"ours": run, **space.copies()}, rounds=7)
        passes = 2 if not dequantizes and (scheme == "nvfp4" or "per tensor" in rule) else 1
        speed = (passes * INPUT_BYTES + output_bytes) / seconds["ours"]
        copy = 2 * INPUT_BYTES / min(seconds["copy kernel"], seconds["memcpy"])
        values = space.weights.numel() / seconds["ours"]
        row = [f"`{scheme}` {rule}", f"{values / 1e9:.1f}", f"{speed / 1e9:.1f}", f"{copy / 1e9:.1f}"]
        rows.append([*row, f"{speed / copy:.0%}", *([f"{values / ggml:.0f}×"] if ggml else [])])
    header = ["scheme", "G values/s", "GB/s", "copy, GB/s", "of copy"]
    title = f"{'Dequantizing to' if dequantizes else 'Quantizing'} 512 MiB of {dtype}"
    print_table(title, [*header, *([f"ggml's MXFP4 ({ggml / 1e9:.2f} G values/s)"] if ggml else [])], rows)


def plain_rounding(weights: torch.Tensor, preset: str, group_size: int | None) -> Callable[[], object]:
    """compressed-tensors' scales and rounding, without its packing."""
    from compressed_tensors.quantization import preset_name_to_scheme, quantize
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    arguments = preset_name_to_scheme(preset, ["Linear"]).weights
    arguments.group_size = group_size or arguments.group_size

    def run() -> object:
        groups = weights.unflatten(1, (-1, arguments.group_size))
        low, high = groups.amin(-1), groups.amax(-1)
        global_scale = generate_gparam(low.min(), high.max()) if preset.startswith("NVFP4") else None
        scale, zero_point = calculate_qparams(low, high, arguments, global_scale=global_scale)
        return quantize(weights, scale, zero_point, arguments, global_scale=global_scale)

    return run


def compare_search(dtype: str, wanted: str | None) -> None:
    space = Workspace(dtype, SEARCH_ROWS)
    rows = []
    for scheme, detail, preset, fields in SEARCHED:
        if wanted not in (None, scheme):
            continue
        ours = space.quantizer(space.describe(scheme, "search", fields)[0])
        seconds = median_seconds(
            {"ours": ours, "peer": plain_rounding(space.weights, preset, fields.get("group_size"))}, rounds=5
        )
        speeds = [f"{space.weights.numel() / seconds[name] / 1e9:.2f}" for name in ("ours", "peer")]
        rows.append([f"`{scheme}`{detail}", *speeds, f"{seconds['peer'] / seconds['ours']:.1f}×"])
    header = ["scheme", "`search`, G values/s", "compressed-tensors' plain rounding", "ratio"]
    print_table(f"Searching {SEARCH_ROWS} × {COLUMNS} of {dtype}", header, rows)


def main(table: str | None = None, scheme: str | None = None, dtype: str = "bf16") -> None:
    torch.set_num_threads(THREADS)
    wanted = None if scheme == "all" else scheme
    if table in (None, "plain"):
        compare_with_copy(dtype, wanted, dequantizes=False)
    if table in (None, "search"):
        compare_search(dtype, wanted)
    if table in (None, "dequantize"):
        compare_with_copy(dtype, wanted, dequantizes=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
