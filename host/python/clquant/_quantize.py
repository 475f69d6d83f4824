"""Quantizing and dequantizing one tensor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clquant import _arrays, _native
from clquant._arrays import Array, View
from clquant._context import DeviceLike, context_for
from clquant._native import ffi, lib

_PARTS = ("codes", "scales", "zero_points", "global_scale")


def schemes() -> dict[str, str]:
    """The name of each scheme, with a line about it."""
    return {_native.text(row.name): _native.text(row.summary) for row in _native.rows(lib.clq_scheme_at)}


def _describe(shape: tuple[int, ...], dtype: str, options: dict[str, Any]) -> Any:
    original = _native.tensor(0, "f32", shape)
    original.dtype = _arrays.dtype_code(dtype)
    described = ffi.new("clq_quantized *")
    _native.call(lib.clq_quantized_describe, original, _native.options("clq_quantize_options", **options), described)
    return described


def _attach(described: Any, name: str, array: Array) -> View:
    """Points a part at an array, which must be what the scheme needs: the library trusts its size."""
    part = getattr(described, name)
    if not part.dtype:
        raise _native.invalid(f"this scheme has no {name}")
    needed = f"{name} must be {_arrays.DTYPE_NAMES[part.dtype]} of shape {_arrays.shape_of(part)}"
    if array is None:
        raise _native.invalid(f"{needed}, not None")
    view = View(_arrays.dense(_arrays.on_host(array)))
    if view.tensor.dtype != part.dtype or _without_ones(view.tensor) != _without_ones(part):
        raise _native.invalid(f"{needed}, not {view.array.dtype} of shape {tuple(view.array.shape)}")
    part.data = view.tensor.data
    return view


def _without_ones(tensor: Any) -> list[int]:
    return [size for size in _arrays.shape_of(tensor) if size != 1]


@dataclass(frozen=True, eq=False)
class Quantized:
    """A quantized tensor. Its parts are of the input's kind, NumPy or torch, and None where the scheme lacks them.

    `shape` and `dtype` are those of the original.
    """

    scheme: str
    shape: tuple[int, ...]
    dtype: str
    codes: Array = field(repr=False)
    scales: Array = field(repr=False)
    zero_points: Array = field(repr=False)
    global_scale: Array = field(repr=False)
    _options: dict[str, Any] = field(repr=False)
    _device: DeviceLike = field(repr=False)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, name).nbytes for name in _PARTS if getattr(self, name) is not None)

    def dequantize(self, dtype: Any = None, *, device: DeviceLike | None = None) -> Array:
        """The values that the codes stand for: by default in the original's dtype, on the device that made them."""
        described = _describe(self.shape, self.dtype, self._options)
        parts = [_attach(described, name, getattr(self, name)) for name in _PARTS if getattr(described, name).dtype]
        code = _arrays.dtype_code(self.dtype if dtype is None else dtype)
        output = View(_arrays.empty(self.shape, code, self.codes))
        context = context_for(self._device if device is None else device)
        context._call(lib.clq_dequantize, context._handle, described, output.tensor)
        del parts
        return _arrays.beside(output.array, self.codes)


def _as_int32(zero_points: Array) -> Array:
    """Zero points come as integers of any width: ONNX stores them as it does the codes."""
    if zero_points is None:
        return None
    given = np.asarray(_arrays.on_host(zero_points))
    if given.dtype.kind not in "iu" or (given.astype(np.int32) != given).any():
        raise _native.invalid("zero_points must be integers in the range of the codes")
    result = _arrays.empty(given.shape, lib.CLQ_I32, zero_points)
    np.asarray(result)[...] = given
    return result


def _weighting(importances: Array) -> dict[str, Any]:
    """The options for importances. They own the memory, so they must outlive the call."""
    if importances is None:
        return {}
    given = _arrays.on_host(importances)
    floats = np.ascontiguousarray(given.float() if _arrays.is_torch(given) else given, np.float32)
    if floats.ndim != 1:
        raise _native.invalid(f"importances must have one axis, not the shape {floats.shape}")
    return {"importances": ffi.from_buffer("float[]", floats), "importance_count": floats.size}


def _grouping(scheme: str, per_tensor: bool, axis: int | None) -> int:
    if per_tensor and axis is not None:
        raise _native.invalid("give per_tensor or axis, not both")
    if axis is None:
        return int(lib.CLQ_GROUPING_TENSOR if per_tensor else lib.CLQ_GROUPING_DEFAULT)
    found = ffi.new("clq_scheme_info **")
    _native.call(lib.clq_scheme_find, _native.encode(scheme), found)
    return int(lib.CLQ_GROUPING_AXIS if found[0].scale_format == lib.CLQ_SCALE_FLOAT else lib.CLQ_GROUPING_BLOCK_AXIS)


def quantize(
    x: Array,
    scheme: str,
    *,
    scale_rule: str | None = None,
    layout: str | None = None,
    arithmetic: str | None = None,
    group_size: int | None = None,
    per_tensor: bool = False,
    axis: int | None = None,
    scale_dtype: Any = None,
    global_scale: Array = None,
    asymmetric: bool = False,
    biased_codes: bool = False,
    scales: Array = None,
    zero_points: Array = None,
    allow_not_finite: bool = False,
    importances: Array = None,
    device: DeviceLike = "auto",
    _rounding: tuple[Any, int, int] | None = None,
) -> Quantized:
    """Quantizes a float array along its last axis. `schemes()` lists the schemes.

    Integer and FP8 schemes have a scale for each run of `group_size` values, for the whole tensor (`per_tensor`), or
    for each index of `axis`; they use `scales` and `zero_points` if those are given. For MX schemes, `axis` is the one
    that blocks run along.

    GGUF's types, such as "Q4_K", are schemes too, whose `codes` are whole blocks. `importances` has a number for each
    column, which weights its errors in a search.
    """
    _native.refuse_zeros(group_size=group_size, global_scale=global_scale)
    if zero_points is not None and scales is None:
        raise _native.invalid("zero_points need scales")
    source = View(_arrays.dense(_arrays.floats_on_host(x)))
    if scales is not None:
        scales = _arrays.floats_on_host(scales)
        scale_dtype = scales.dtype if scale_dtype is None else scale_dtype
    options = {
        "scheme": scheme,
        "scale_rule": _native.parse("scale_rule", scale_rule),
        "layout": _native.parse("layout", layout),
        "arithmetic": _native.parse("arithmetic", arithmetic),
        "grouping": _grouping(scheme, per_tensor, axis),
        "group_size": group_size,
        "axis": axis,
        "scale_dtype": _arrays.dtype_code(scale_dtype),
        "global_scale": global_scale.item() if hasattr(global_scale, "item") else global_scale,
        "asymmetric": asymmetric,
        "biased_codes": biased_codes,
        "given_scales": scales is not None,
        "allow_not_finite": allow_not_finite,
    }
    shape, dtype = tuple(source.array.shape), _arrays.DTYPE_NAMES[source.tensor.dtype]
    weighting = _weighting(importances)
    described = _describe(shape, dtype, options | weighting)
    given = {"scales": scales, "zero_points": _as_int32(zero_points)} if scales is not None else {}
    parts = {}
    for name in _PARTS:
        part = getattr(described, name)
        if part.dtype or given.get(name) is not None:
            array = given[name] if name in given else _arrays.empty(_arrays.shape_of(part), part.dtype, x)
            parts[name] = _attach(described, name, array).array
    context = context_for(device)
    function = lib.clq_quantize_rounded if _rounding else lib.clq_quantize
    context._call(function, context._handle, *(_rounding or ()), source.tensor, ffi.NULL, described)
    results = {name: _arrays.beside(parts.get(name), x) for name in _PARTS}
    resolved = _native.text(described.options.scheme)
    return Quantized(resolved, shape, dtype, **results, _options=options, _device=device)
