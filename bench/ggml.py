"""ggml's quantizers and decoders, through its shared library."""

import ctypes
from pathlib import Path

import numpy as np

from clquant import _native
from clquant._native import lib

TYPES = {_native.text(row.scheme): row for row in _native.rows(lib.clq_gguf_type_at)}


class Ggml:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        pointer, size = ctypes.c_void_p, ctypes.c_int64
        self.library.ggml_quantize_chunk.argtypes = [ctypes.c_int, pointer, pointer, size, size, size, pointer]

    def quantize(self, values: np.ndarray, scheme: str, importances: np.ndarray | None = None) -> np.ndarray:
        """`values` is a dense f32 matrix."""
        row = TYPES[scheme]
        blocks = np.empty((len(values), values.shape[1] // row.block_values * row.block_bytes), np.uint8)
        weights = None if importances is None else importances.ctypes.data
        self.library.ggml_quantize_chunk(row.id, values.ctypes.data, blocks.ctypes.data, 0, *values.shape, weights)
        return blocks

    def dequantize(self, blocks: np.ndarray, scheme: str) -> np.ndarray:
        row = TYPES[scheme]
        values = np.empty((len(blocks), blocks.shape[1] // row.block_bytes * row.block_values), np.float32)
        decode = getattr(self.library, f"dequantize_row_{_native.text(row.name).lower().replace('_k', '_K')}")
        decode.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
        decode(blocks.ctypes.data, values.ctypes.data, values.size)
        return values
