"""NumPy arrays and torch tensors as `clq_tensor` views. This never imports torch: a caller with a tensor has."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from clquant import _native
from clquant._native import ffi, lib

# A NumPy array, a torch tensor, or anything that numpy.asarray() takes. Results are of the input's kind.
Array = Any

_CODES = {
    "float32": lib.CLQ_F32,
    "float16": lib.CLQ_F16,
    "bfloat16": lib.CLQ_BF16,
    "uint8": lib.CLQ_U8,
    "int8": lib.CLQ_I8,
    "int32": lib.CLQ_I32,
}
DTYPE_NAMES = {code: name for name, code in _CODES.items()}
_CODES_BY_ANY_NAME = _CODES | {_native.text(lib.clq_dtype_name(code)): code for code in DTYPE_NAMES}
_MAX_RANK = len(ffi.new("clq_tensor *").shape)
_ALIGNMENT = 128


def is_torch(array: Array) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def dtype_code(dtype: Any) -> int:
    """Takes a NumPy or torch dtype, or a name such as "bf16" or "bfloat16". None is the default."""
    if dtype is None:
        return int(lib.CLQ_DTYPE_DEFAULT)
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else str(dtype).removeprefix("torch.")
    return _native.choose("dtype", name, _CODES_BY_ANY_NAME)


def on_host(array: Array) -> Array:
    """The same memory wherever the library can read it in place, and otherwise a copy. float64 becomes float32."""
    if is_torch(array):
        array = array.detach().cpu().resolve_neg()
        if array.dtype == sys.modules["torch"].float64:
            return array.float()
        return array.clone() if array.data_ptr() % array.element_size() else array
    array = np.asarray(array)
    if array.dtype.name == "float64":
        return array.astype(np.float32)
    if not array.dtype.isnative or not array.flags.aligned or min(array.strides, default=0) < 0:
        return array.astype(array.dtype.newbyteorder("="), order="C")
    return array


def floats_on_host(array: Array) -> Array:
    """As on_host(), but Python's own numbers are floats even if they are whole."""
    return on_host(np.asarray(array, np.float32) if isinstance(array, list | tuple | int) else array)


def strides_of(array: Array) -> tuple[int, ...]:
    return tuple(array.stride() if is_torch(array) else (step // array.itemsize for step in array.strides))


def permuted(array: Array, axes: Sequence[int]) -> Array:
    return array.permute(tuple(axes)) if is_torch(array) else array.transpose(axes)


def is_dense(array: Array) -> bool:
    return bool(array.is_contiguous() if is_torch(array) else array.flags.c_contiguous)


def dense(array: Array) -> Array:
    return array.contiguous() if is_torch(array) else np.asarray(array, order="C")


def flat(array: Array) -> Array:
    """The values in the order of memory, which copies nothing if they are dense in any order of axes."""
    strides = strides_of(array)
    return dense(permuted(array, sorted(range(array.ndim), key=lambda axis: -strides[axis])).reshape(-1))


class View:
    """A `clq_tensor *` over a host array, which it keeps alive."""

    def __init__(self, array: Array) -> None:
        if array.ndim > _MAX_RANK:
            raise _native.invalid(f"the tensor has {array.ndim} axes, and at most {_MAX_RANK} are possible")
        # To the library, strides that are all zero mean dense, and not one value repeated.
        if not any(strides_of(array)):
            array = dense(array)
        self.array = array
        self.tensor = ffi.new("clq_tensor *", {"dtype": dtype_code(array.dtype), "rank": array.ndim})
        self.tensor.shape = tuple(array.shape)
        self.tensor.data = ffi.cast("void *", array.data_ptr() if is_torch(array) else array.ctypes.data)
        if not is_dense(array):
            self.tensor.strides = strides_of(array)


def shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(tensor.shape[0 : tensor.rank])


def empty(shape: tuple[int, ...], code: int, like: Array) -> Array:
    """Host memory of the same kind as `like`, aligned for vector stores."""
    name = DTYPE_NAMES[code]
    if is_torch(like):
        torch = sys.modules["torch"]
        return torch.empty(shape, dtype=getattr(torch, name), device="cpu")
    dtype = _numpy_bfloat16() if name == "bfloat16" else np.dtype(name)
    memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)


def beside(result: Array, like: Array) -> Array:
    """Moves a result to the torch device that the input came from."""
    return result.to(like.device) if is_torch(like) and is_torch(result) else result


def _numpy_bfloat16() -> Any:
    try:
        import ml_dtypes
    except ImportError as error:
        raise ImportError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from error
    return np.dtype(ml_dtypes.bfloat16)
