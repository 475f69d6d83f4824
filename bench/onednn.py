"""oneDNN's int8 primitives, through its C interface, with the weights in the layout that it chooses."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

LIBRARY = Path(os.environ.get("CLQUANT_CACHE", "")) / "onednn/lib/libdnnl.so"

# From dnnl_types.h and dnnl_common_types.h.
DTYPES = {"float32": 3, "int32": 4, "int8": 5, "uint8": 6}
CPU, IN_ORDER, ANY_FORMAT, INFERENCE, DIRECT, WEIGHTS_DESCRIPTOR = 1, 1, 1, 96, 1, 131
SOURCE, TARGET, WEIGHTS, BIAS, SCALES = 1, 17, 33, 41, 4096
ALLOCATE = c_void_p(-1)


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def restart_with_its_runtime() -> None:
    """The library needs a newer libstdc++ than the system's, which NumPy has loaded by now."""
    runtime = str(LIBRARY.with_name("libstdc++.so.6"))
    if LIBRARY.exists() and os.environ.get("LD_PRELOAD") != runtime:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "LD_PRELOAD": runtime})


def dims(values: Sequence[int]) -> Any:
    return (c_int64 * 12)(*values)


class OneDnn:
    """Handles are never freed: a benchmark makes a few dozen and exits."""

    def __init__(self) -> None:
        # Unbound, OpenMP's threads sometimes share a core for a whole run. Binding takes this thread too, so free it.
        cores = os.sched_getaffinity(0)
        os.environ["OMP_PROC_BIND"] = "true"
        self.library = ctypes.CDLL(str(LIBRARY))
        os.sched_setaffinity(0, cores)
        self.engine = self.create("engine_create", CPU, c_size_t(0))
        self.stream = self.create("stream_create", self.engine, IN_ORDER)
        self.arrays: list[np.ndarray] = []

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, f"dnnl_{name}")(*arguments):
            raise RuntimeError(f"dnnl_{name} gave status {status}")

    def create(self, name: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def layout(self, array: np.ndarray) -> c_void_p:
        strides = dims([stride // array.itemsize for stride in array.strides])
        dtype = DTYPES[array.dtype.name]
        return self.create("memory_desc_create_with_strides", array.ndim, dims(array.shape), dtype, strides)

    def any_layout(self, array: np.ndarray) -> c_void_p:
        dtype = DTYPES[array.dtype.name]
        return self.create("memory_desc_create_with_tag", array.ndim, dims(array.shape), dtype, ANY_FORMAT)

    def memory(self, array: np.ndarray) -> c_void_p:
        self.arrays.append(array)
        return self.create("memory_create", self.layout(array), self.engine, c_void_p(array.ctypes.data))

    def runner(self, descriptor: c_void_p, memories: dict[int, c_void_p]) -> Callable[[], None]:
        primitive = self.create("primitive_create", descriptor)
        arguments = (Argument * len(memories))(*(Argument(*pair) for pair in memories.items()))
        execute, stream, count = self.library.dnnl_primitive_execute, self.stream, len(memories)

        def run() -> None:
            # A CPU stream runs a primitive before it returns.
            if status := execute(primitive, stream, count, arguments):
                raise RuntimeError(f"dnnl_primitive_execute gave status {status}")

        return run

    def packed(self, descriptor: c_void_p, weights: np.ndarray) -> c_void_p:
        self.library.dnnl_primitive_desc_query_md.restype = c_void_p
        layout = c_void_p(self.library.dnnl_primitive_desc_query_md(descriptor, WEIGHTS_DESCRIPTOR, 0))
        packed = self.create("memory_create", layout, self.engine, ALLOCATE)
        ends = (self.layout(weights), self.engine, layout, self.engine)
        reorder = self.create("reorder_primitive_desc_create", *ends, None)
        self.runner(reorder, {SOURCE: self.memory(weights), TARGET: packed})()
        return packed

    def copy(self, source: np.ndarray, target: np.ndarray) -> Callable[[], None]:
        """Between two layouts of one shape."""
        ends = (self.layout(source), self.engine, self.layout(target), self.engine)
        reorder = self.create("reorder_primitive_desc_create", *ends, None)
        return self.runner(reorder, {SOURCE: self.memory(source), TARGET: self.memory(target)})

    def matmul(self, x: np.ndarray, weights: np.ndarray, y: np.ndarray) -> Callable[[], None]:
        """`weights` is [K, N]."""
        layouts = (self.layout(x), self.any_layout(weights), None, self.layout(y))
        descriptor = self.create("matmul_primitive_desc_create", self.engine, *layouts, None)
        memories = {SOURCE: self.memory(x), WEIGHTS: self.packed(descriptor, weights), TARGET: self.memory(y)}
        return self.runner(descriptor, memories)

    def convolution(
        self, x: np.ndarray, weights: np.ndarray, bias: np.ndarray, multipliers: np.ndarray, stride: int, y: np.ndarray
    ) -> Callable[[], None]:
        """`x` and `y` are NHWC, `weights` is OIHW, and the padding is half the kernel."""
        x, y = x.transpose(0, 3, 1, 2), y.transpose(0, 3, 1, 2)
        groups, pads = x.shape[1] // weights.shape[1], dims([weights.shape[-1] // 2] * 2)
        if groups > 1:
            weights = weights.reshape(groups, -1, *weights.shape[1:])
        scaled_bias = (bias * multipliers).astype(np.float32)
        attributes = self.create("primitive_attr_create")
        self.call("primitive_attr_set_scales_mask", attributes, WEIGHTS, 3 if groups > 1 else 1)
        layouts = (self.layout(x), self.any_layout(weights), self.layout(scaled_bias), self.layout(y))
        geometry = (dims([stride] * 2), dims([0, 0]), pads, pads)
        descriptor = self.create(
            "convolution_forward_primitive_desc_create", self.engine, INFERENCE, DIRECT, *layouts, *geometry, attributes
        )
        arrays = {SOURCE: x, BIAS: scaled_bias, SCALES | WEIGHTS: multipliers, TARGET: y}
        memories = {role: self.memory(array) for role, array in arrays.items()}
        return self.runner(descriptor, {**memories, WEIGHTS: self.packed(descriptor, weights)})
