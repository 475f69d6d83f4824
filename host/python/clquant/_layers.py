"""Convolution and GEMM, with the names and meanings of ONNX's operators."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from clquant import _arrays, _native
from clquant._arrays import Array, View
from clquant._context import DeviceLike, context_for
from clquant._native import ffi, lib

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]

_PADDINGS = {
    "NOTSET": lib.CLQ_PADDING_DEFAULT,
    "VALID": lib.CLQ_PADDING_DEFAULT,
    "SAME_UPPER": lib.CLQ_PADDING_SAME_UPPER,
    "SAME_LOWER": lib.CLQ_PADDING_SAME_LOWER,
}


class Geometry(TypedDict, total=False):
    """The attributes of ONNX's convolutions."""

    auto_pad: AutoPad
    dilations: Sequence[int] | None
    group: int
    kernel_shape: Sequence[int] | None
    pads: Sequence[int] | None
    strides: Sequence[int] | None


def _conv_options(
    weight_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Any:
    if kernel_shape is not None and list(kernel_shape) != list(weight_shape[2:]):
        raise _native.invalid(f"kernel_shape is {list(kernel_shape)}, but the weights have {list(weight_shape[2:])}")
    if auto_pad == "VALID" and pads is not None and any(pads):
        raise _native.invalid("auto_pad VALID means no padding, so it cannot go with pads")
    options = _native.options("clq_conv_options", padding=_native.choose("auto_pad", auto_pad, _PADDINGS))
    for name, values in {"strides": strides, "dilations": dilations, "pads": pads, "groups": [group]}.items():
        try:
            if values is not None:
                setattr(options, name, (len(values), list(values)))
        except (IndexError, OverflowError, TypeError):
            raise _native.invalid(f"{name} must be a short list of integers, not {values!r}") from None
    return options


def _constant(value: Array) -> View:
    """Plain Python integers become int32, where NumPy would make them int64."""
    array = _arrays.on_host(value)
    if str(array.dtype).endswith("int64"):
        wide = np.asarray(array)
        array = wide.astype(np.int32)
        if (array != wide).any():
            raise _native.invalid("zero points and integer biases must fit 32 bits")
    return View(_arrays.dense(array).reshape(-1))


def _channels_last(shape: Sequence[int]) -> list[int]:
    return [0, *range(2, len(shape)), 1]


class Layer:
    """Weights that are checked and packed once, and then run on inputs of any size: `layer(x)`.

    `w` is OIHW or OIW for a convolution, which takes a `geometry`, and [N, K] for a GEMM from [..., K] to [..., N].
    uint8 or int8 weights give exact int32 sums, plus an int32 `bias`. With `x_scale` and `w_scale` the output is
    float32; with `y_scale` too it is requantized to `y_dtype`, as by QLinearConv. float32 weights run through CLBlast.
    """

    def __init__(
        self,
        w: Array,
        *,
        geometry: Geometry | None = None,
        bias: Array = None,
        x_dtype: Any = None,
        x_scale: float | None = None,
        x_zero_point: Array = None,
        w_scale: Array = None,
        w_zero_point: Array = None,
        y_dtype: Any = None,
        y_scale: float | None = None,
        y_zero_point: int | None = None,
        relu: bool = False,
        device: DeviceLike = "auto",
    ) -> None:
        weights = View(_arrays.on_host(w))
        if y_dtype is None and w_scale is not None:
            y_dtype = "float32" if y_scale is None else "uint8"
        given = {
            "input_zero_point": x_zero_point,
            "weight_zero_points": w_zero_point,
            "bias": bias,
            "weight_scales": w_scale,
        }
        constants = {name: _constant(value) for name, value in given.items() if value is not None}
        options = _native.options(
            "clq_layer_options",
            input_dtype=_arrays.dtype_code(x_dtype),
            output_dtype=_arrays.dtype_code(y_dtype),
            input_scale=x_scale,
            output_scale=y_scale,
            output_zero_point=y_zero_point,
            relu=relu,
            **{name: view.tensor for name, view in constants.items()},
        )
        self._context = context_for(device)
        self._is_conv = geometry is not None or weights.array.ndim != 2
        if self._is_conv:
            if unknown := set(geometry or {}) - set(Geometry.__annotations__):
                raise TypeError(f"unknown attribute {unknown.pop()!r}; they are {', '.join(Geometry.__annotations__)}")
            arguments = [lib.clq_conv_create, weights.tensor, _conv_options(weights.array.shape, **geometry or {})]
        else:
            arguments = [lib.clq_gemm_create, weights.tensor]
        self._handle = self._context._create(self, "layer", *arguments, options)

    def __call__(self, x: Array) -> Array:
        """A convolution's `x` has the shape NCHW or NCW. If its memory is channels-last, so is the result's."""
        array = _arrays.on_host(x)
        source = View(array if self._is_conv or array.ndim <= 2 else _arrays.dense(array))
        described = ffi.new("clq_tensor *")
        self._context._call(lib.clq_layer_describe, self._handle, source.tensor, described)
        shape = _arrays.shape_of(described)
        if self._is_conv and not _arrays.is_dense(array) and _arrays.strides_of(array)[1] == 1:
            order = _channels_last(shape)
            memory = _arrays.empty(tuple(shape[axis] for axis in order), described.dtype, x)
            output = View(_arrays.permuted(memory, [order.index(axis) for axis in range(len(shape))]))
        else:
            output = View(_arrays.empty(shape, described.dtype, x))
        self._context._call(lib.clq_layer_run, self._handle, source.tensor, output.tensor)
        return _arrays.beside(output.array, x)

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a clquant.Layer lives on its device, and cannot be pickled or copied")


def conv_integer(
    x: Array,
    w: Array,
    x_zero_point: Array = None,
    w_zero_point: Array = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    device: DeviceLike = "auto",
) -> Array:
    """ONNX's ConvInteger, in one or two dimensions: uint8 or int8 `x` and `w` to exact int32."""
    geometry = Geometry(
        auto_pad=auto_pad, dilations=dilations, group=group, kernel_shape=kernel_shape, pads=pads, strides=strides
    )
    return _integer_layer(x, w, x_zero_point, w_zero_point, geometry, device)(x)


def conv(
    x: Array,
    w: Array,
    b: Array = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    device: DeviceLike = "auto",
) -> Array:
    """ONNX's Conv, in one or two dimensions and float32. It needs CLBlast, and its last bits depend on the device."""
    geometry = Geometry(
        auto_pad=auto_pad, dilations=dilations, group=group, kernel_shape=kernel_shape, pads=pads, strides=strides
    )
    return Layer(w, geometry=geometry, bias=b, device=device)(x)


def _integer_layer(
    x: Array, w: Array, x_zero_point: Array, w_zero_point: Array, geometry: Geometry | None, device: DeviceLike
) -> Layer:
    x_dtype, w_dtype = (array.dtype if hasattr(array, "dtype") else np.asarray(array).dtype for array in (x, w))
    if not all(str(dtype).endswith("int8") for dtype in (x_dtype, w_dtype)):
        raise _native.invalid(f"both operands must be uint8 or int8, not {x_dtype} and {w_dtype}")
    return Layer(
        w, geometry=geometry, x_dtype=x_dtype, x_zero_point=x_zero_point, w_zero_point=w_zero_point, device=device
    )


def matmul_integer(
    a: Array, b: Array, a_zero_point: Array = None, b_zero_point: Array = None, *, device: DeviceLike = "auto"
) -> Array:
    """ONNX's MatMulInteger: uint8 or int8 `a` and `b` to exact int32, with the shapes of numpy.matmul.

    `a` has one zero point. `b` has one, or one for each column.
    """
    left, right = _arrays.on_host(a), _arrays.on_host(b)
    if left.ndim == 0 or right.ndim == 0:
        raise _native.invalid("both operands need at least one axis")
    if right.ndim == 1:
        return matmul_integer(a, right[:, None], a_zero_point, b_zero_point, device=device)[..., 0]
    if right.ndim == 2:
        return _integer_layer(left, right.T, a_zero_point, b_zero_point, None, device)(a)
    if left.ndim == 1:
        return _arrays.beside(matmul_integer(left[None], b, a_zero_point, b_zero_point, device=device)[..., 0, :], a)
    product = _matmul_stacks(np.asarray(left), np.asarray(right), a_zero_point, b_zero_point, device, a)
    return _arrays.beside(product, a)


def _matmul_stacks(
    a: Array, b: Array, a_zero_point: Array, b_zero_point: Array, device: DeviceLike, like: Array
) -> Array:
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(operand, stack + operand.shape[-2:]) for operand in (a, b))
    zero_points = np.asarray(_arrays.on_host(0 if b_zero_point is None else b_zero_point))
    zero_points = np.broadcast_to(zero_points, (*stack, 1, b.shape[-1]))
    product = _arrays.empty((*stack, a.shape[-2], b.shape[-1]), lib.CLQ_I32, like)
    for at in np.ndindex(stack):
        np.asarray(product)[at] = matmul_integer(a[at], b[at], a_zero_point, zero_points[at], device=device)
    return product
