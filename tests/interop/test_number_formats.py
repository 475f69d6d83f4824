"""Element formats against ml_dtypes, MX rules against torchao, and integers against ONNX's test data."""

import importlib

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx.backend.test.case import node as onnx_cases
from torchao.prototype.mx_formats import mx_tensor
from torchao.prototype.mx_formats.config import ScaleCalculationMode

from clquant import _native
from clquant._native import ffi, lib

ELEMENTS = {
    "mxfp4": (ml_dtypes.float4_e2m1fn, torch.float4_e2m1fn_x2),
    "mxfp6-e2m3": (ml_dtypes.float6_e2m3fn, "fp6_e2m3"),
    "mxfp6-e3m2": (ml_dtypes.float6_e3m2fn, "fp6_e3m2"),
    "mxfp8": (ml_dtypes.float8_e4m3fn, torch.float8_e4m3fn),
    "mxfp8-e5m2": (ml_dtypes.float8_e5m2, torch.float8_e5m2),
}
DTYPE_NAMES = {np.dtype(np.float32): "f32", np.dtype(ml_dtypes.bfloat16): "bf16"}


@pytest.fixture(scope="module", params=["reference", "cpu"])
def context(request):
    return _native.context(device=request.param)


class Quantized:
    """The parts of a quantized tensor, as flat arrays of bytes."""

    def __init__(self, context, values, **options):
        self.context = context
        self.values = np.ascontiguousarray(values)
        self.view = _native.tensor(self.values.ctypes.data, DTYPE_NAMES[values.dtype], values.shape)
        self.parts = ffi.new("clq_quantized *")
        _native.call(
            lib.clq_quantized_describe, self.view, _native.options("clq_quantize_options", **options), self.parts
        )
        for name in ("codes", "scales", "zero_points", "global_scale"):
            part = ffi.addressof(self.parts, name)
            setattr(self, name, np.zeros(lib.clq_tensor_bytes(part), np.uint8))
            part.data = ffi.cast("void *", getattr(self, name).ctypes.data)

    def quantize(self):
        _native.call(lib.clq_quantize, self.context, self.view, ffi.NULL, self.parts)
        return self

    def dequantize(self):
        _native.call(lib.clq_dequantize, self.context, self.parts, self.view)
        return self.values


def pack_nibbles(codes):
    codes = np.atleast_1d(codes).astype(np.uint8) & 0xF
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)])
    return (codes[..., ::2] | codes[..., 1::2] << 4).ravel()


def stored(codes, bits):
    return pack_nibbles(codes) if bits == 4 else codes.astype(np.uint8).ravel()


def rounding_boundaries(element):
    """Every value and every tie, with their f32 neighbours and both signs, in blocks whose scale is 1."""
    values = np.arange(2 ** (ml_dtypes.finfo(element).bits - 1), dtype=np.uint8).view(element).astype(np.float32)
    values = values[np.isfinite(values)]
    points = np.concatenate([values, (values[:-1] + values[1:]) / 2])
    points = np.concatenate([points, np.nextafter(points, np.float32(0)), np.nextafter(points, values[-1])])
    blocks = np.resize(np.concatenate([points, -points]), (64, 31))
    assert blocks.size >= 2 * points.size
    return np.pad(blocks, [(0, 0), (1, 0)], constant_values=values[-1])


@pytest.mark.parametrize("scheme", [*ELEMENTS, "fp8", "nvfp4"])
def test_rounding_agrees_with_ml_dtypes(context, scheme):
    element = ELEMENTS[{"fp8": "mxfp8", "nvfp4": "mxfp4"}.get(scheme, scheme)][0]
    values = rounding_boundaries(element)
    options = {}
    if scheme == "nvfp4":
        values = np.concatenate([values[:, :16], values[:, :1], values[:, 17:]], axis=1)
        options = {"scale_rule": lib.CLQ_RULE_MAX, "global_scale": 1.0}
    ours = Quantized(context, values, scheme=scheme, **options).quantize()
    np.testing.assert_array_equal(
        ours.codes, stored(values.astype(element).view(np.uint8), ml_dtypes.finfo(element).bits)
    )


@pytest.mark.parametrize("scheme", ELEMENTS)
def test_every_code_agrees_with_ml_dtypes(context, scheme):
    element = ELEMENTS[scheme][0]
    bits = ml_dtypes.finfo(element).bits
    codes = np.resize(np.arange(2**bits, dtype=np.uint8), (8, 32))
    ours = Quantized(context, np.zeros(codes.shape, np.float32), scheme=scheme)
    ours.codes[:] = stored(codes, bits)
    ours.scales[:] = 127
    actual, expected = ours.dequantize(), codes.view(element).astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("rule", ["floor", "rceil", "even"])
@pytest.mark.parametrize("scheme", ELEMENTS)
@pytest.mark.parametrize("is_swizzled", [False, True])
def test_mx_agrees_with_torchao(context, scheme, rule, dtype, is_swizzled):
    random = np.random.default_rng(0)
    exponents = random.integers(-90, 100, (200, 7, 1)) + random.integers(-12, 1, (200, 7, 32))
    values = np.ldexp(random.standard_normal(exponents.shape), exponents).astype(dtype).reshape(200, -1)
    values[3, :32] = 0
    layout = lib.CLQ_LAYOUT_SWIZZLED if is_swizzled else lib.CLQ_LAYOUT_ROWS
    ours = Quantized(context, values, scheme=scheme, scale_rule=getattr(lib, f"CLQ_RULE_{rule.upper()}"), layout=layout)
    ours.quantize()

    tensor = torch.from_numpy(values.astype(np.float32)).to(torch.float32 if dtype is np.float32 else torch.bfloat16)
    mode = ScaleCalculationMode[rule.upper()]
    scales, codes = mx_tensor.to_mx(tensor, ELEMENTS[scheme][1], 32, mode, is_swizzled_scales=is_swizzled)
    np.testing.assert_array_equal(ours.scales, scales.view(torch.uint8).numpy().ravel())
    np.testing.assert_array_equal(ours.codes, codes.view(torch.uint8).numpy().ravel())


INTEGERS = {
    "uint8": (8, {"scheme": "uint8"}),
    "int8": (8, {"scheme": "int8"}),
    "uint4": (4, {"scheme": "int4", "asymmetric": True}),
    "int4": (4, {"scheme": "int4"}),
}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def integer_cases(operator):
    importlib.import_module(f"{onnx_cases.__name__}.{operator.lower()}")
    cases = []
    for case in onnx_cases._NodeTestCases:
        node = case.model.graph.node[0]
        inputs, (output,) = ([as_array(value) for value in values] for values in case.data_sets[0])
        codes = output if operator == "QuantizeLinear" else inputs[0]
        if node.op_type == operator and len(case.model.graph.node) == 1 and codes.dtype.name in INTEGERS:
            attributes = {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}
            cases.append(pytest.param(inputs, output, attributes, id=case.name))
    assert len(cases) >= 5
    return cases


def with_given_scales(context, values, inputs, attributes, code_dtype):
    """Also returns what to add to ONNX's codes: signed ones with a zero point are unsigned ones here."""
    scale = inputs[1].astype(np.float32)
    zero_point = inputs[2].astype(np.int32) if len(inputs) > 2 else np.zeros(scale.shape, np.int32)
    name = code_dtype.name
    shift = 2 ** (INTEGERS[name][0] - 1) if name.startswith("int") and zero_point.any() else 0
    bits, options = INTEGERS[f"u{name}" if shift else name]
    if attributes.get("block_size"):
        assert attributes["axis"] in (values.ndim - 1, -1)
        options = {**options, "group_size": attributes["block_size"]}
    elif scale.size > 1:
        options = {**options, "grouping": lib.CLQ_GROUPING_AXIS, "axis": attributes.get("axis", 1)}
    else:
        options = {**options, "grouping": lib.CLQ_GROUPING_TENSOR}
    ours = Quantized(context, values, given_scales=True, **options)
    ours.scales.view(np.float32)[:] = scale.ravel()
    if ours.zero_points.size:
        ours.zero_points.view(np.int32)[:] = zero_point.ravel() + shift
    return ours, bits, shift


def blocks_last(inputs, output, attributes):
    """Groups of integers run along the last axis here."""
    if not attributes.get("block_size"):
        return inputs, output, attributes
    *moved, output = (np.moveaxis(array, attributes.get("axis", 1), -1) for array in (*inputs, output))
    return moved, output, {**attributes, "axis": -1}


@pytest.mark.parametrize(("inputs", "output", "attributes"), integer_cases("QuantizeLinear"))
def test_quantize_linear(context, inputs, output, attributes):
    inputs, output, attributes = blocks_last(inputs, output, attributes)
    ours, bits, shift = with_given_scales(context, inputs[0], inputs, attributes, output.dtype)
    np.testing.assert_array_equal(ours.quantize().codes, stored(output.astype(np.int32) + shift, bits))


@pytest.mark.parametrize(("inputs", "output", "attributes"), integer_cases("DequantizeLinear"))
def test_dequantize_linear(context, inputs, output, attributes):
    inputs, output, attributes = blocks_last(inputs, output, attributes)
    ours, bits, shift = with_given_scales(context, np.zeros_like(output), inputs, attributes, inputs[0].dtype)
    ours.codes[:] = stored(inputs[0].astype(np.int32) + shift, bits)
    np.testing.assert_array_equal(ours.dequantize(), output)
