"""clquant's layers on NumPy arrays, with nothing between a timed call and the library."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clquant import _native
from clquant._native import ffi, lib

DTYPES = {"float32": "f32", "int32": "i32", "int8": "i8", "uint8": "u8"}


def view(array: np.ndarray) -> Any:
    tensor = _native.tensor(array.ctypes.data, DTYPES[array.dtype.name], array.shape)
    tensor.strides = [stride // array.itemsize for stride in array.strides]
    return tensor


def dtype_code(array: np.ndarray) -> int:
    return int(getattr(lib, f"CLQ_{DTYPES[array.dtype.name].upper()}"))


def bind(
    context: Any, x: np.ndarray, weights: np.ndarray, y: np.ndarray, geometry: dict[str, Any] | None, **options: Any
) -> Callable[[], None]:
    """Makes a layer, and returns a function that runs it from `x` into `y`. With no geometry it is a GEMM."""
    fields = {name: view(value) if isinstance(value, np.ndarray) else value for name, value in options.items()}
    layer_options = _native.options(
        "clq_layer_options", input_dtype=dtype_code(x), output_dtype=dtype_code(y), **fields
    )
    created = ffi.new("clq_layer **")
    if geometry is None:
        _native.call(lib.clq_gemm_create, context, view(weights), layer_options, created)
    else:
        lists = {name: (len(value), value) if isinstance(value, list) else value for name, value in geometry.items()}
        conv_options = _native.options("clq_conv_options", **lists)
        _native.call(lib.clq_conv_create, context, view(weights), conv_options, layer_options, created)
    # The destructor holds the context and the arrays for as long as the layer.
    layer = ffi.gc(created[0], lambda handle, held=(context, x, y): lib.clq_layer_destroy(handle))
    source, target, error = view(x), view(y), ffi.new("clq_error *")

    def run() -> None:
        if status := lib.clq_layer_run(layer, source, target, error):
            raise _native.Error(ffi.string(error.message).decode(), status)

    return run
